//! Checking a subject token's signature, and remembering what it said.

use std::sync::Arc;

use procura_jwks::{Claims, KeySource, TokenCache, TokenError, UnverifiedToken};
use procura_verify::{
    AgentName, DELEGATION_TOKEN_TYPE, Delegation, Origin, ProviderToken, TrustedIssuer,
};

use crate::subject::{Proof, Subject, User};

/// An identity provider whose users the mint counts as verified.
#[derive(Clone, Debug)]
pub struct UserIssuer {
    trusted: TrustedIssuer,
    audience: Option<String>,
}

impl UserIssuer {
    /// Accepts its tokens from agents whose [`SignIn`](crate::SignIn) names it.
    pub fn new(trusted: TrustedIssuer) -> Self {
        Self {
            trusted,
            audience: None,
        }
    }

    /// Also accepts its tokens for `audience` from every other agent.
    #[must_use]
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audience = Some(audience.into());
        self
    }

    pub(crate) fn name(&self) -> &str {
        self.trusted.issuer()
    }

    fn read(&self, token: &ProviderToken<'_>) -> Result<Subject, TokenError> {
        let claims = token.claims();
        // Exchanging a token that some agent already acts under would restart its chain.
        if let Some(name) = ["act", "del"]
            .into_iter()
            .find(|name| claims.get(name).is_some())
        {
            return Err(TokenError::invalid_claim(
                name,
                "absent from a user's own token",
            ));
        }
        Ok(Subject {
            user: User {
                name: token.user().to_owned(),
                origin: Origin::Oidc,
                issuer: Some(self.name().to_owned()),
                scope: None,
            },
            actors: Vec::new(),
            hops_left: u64::MAX,
            transaction: None,
            proof: Proof::UserToken {
                issuer: self.name().to_owned(),
                audiences: token.audiences().to_vec(),
                default_audience: self.audience.clone(),
                may_act: may_act(claims)?,
                validity: token.validity(),
            },
        })
    }
}

fn may_act(claims: &Claims) -> Result<Option<String>, TokenError> {
    let malformed = || TokenError::invalid_claim("may_act", "an object with a string `sub`");
    (claims.get("may_act"))
        .map(|may_act| {
            may_act["sub"]
                .as_str()
                .map(str::to_owned)
                .ok_or_else(malformed)
        })
        .transpose()
}

/// Reads users' tokens and the mint's own, which it tells apart by their `iss`.
pub(crate) struct SubjectVerifier {
    own_issuer: String,
    own_keys: KeySource,
    user_issuers: Vec<UserIssuer>,
    seen: TokenCache<Arc<Subject>>,
}

impl SubjectVerifier {
    pub(crate) fn new(
        own_issuer: String,
        own_keys: KeySource,
        user_issuers: Vec<UserIssuer>,
    ) -> Self {
        Self {
            own_issuer,
            own_keys,
            user_issuers,
            seen: TokenCache::new(),
        }
    }

    pub(crate) async fn verify(&self, text: &str) -> Result<Arc<Subject>, TokenError> {
        if let Some(subject) = self.seen.get(text) {
            return Ok(subject);
        }
        let token = UnverifiedToken::parse(text)?;
        let found = token.unverified_claims().string("iss")?;
        if found == self.own_issuer {
            return self.verify_own(token);
        }
        let Some(issuer) = self
            .user_issuers
            .iter()
            .find(|issuer| issuer.name() == found)
        else {
            let trusted = self.user_issuers.iter().map(UserIssuer::name);
            return Err(TokenError::wrong_issuer(found, trusted));
        };
        let token = verify_provider_token(&issuer.trusted, token, text).await?;
        let subject = Arc::new(issuer.read(&token)?);
        self.seen.insert(token.verified(), Arc::clone(&subject));
        Ok(subject)
    }

    fn verify_own(&self, token: UnverifiedToken<'_>) -> Result<Arc<Subject>, TokenError> {
        if !token.has_type(DELEGATION_TOKEN_TYPE) {
            return Err(TokenError::WrongType {
                found: token.token_type().map(Into::into),
                expected: DELEGATION_TOKEN_TYPE,
            });
        }
        let token = token.verify(&self.own_keys)?;
        let subject = Arc::new(onward(&Delegation::read(&token)?)?);
        self.seen.insert(&token, Arc::clone(&subject));
        Ok(subject)
    }
}

/// What the target of `delegation` may pass on.
fn onward(delegation: &Delegation) -> Result<Subject, TokenError> {
    let origin = if delegation.is_verified() {
        Origin::Oidc
    } else {
        Origin::A2aAsserted
    };
    Ok(Subject {
        user: User {
            name: delegation.user().to_owned(),
            origin,
            issuer: delegation.user_issuer().map(str::to_owned),
            scope: delegation.user_scope().map(str::to_owned),
        },
        actors: delegation.actors().cloned().collect(),
        hops_left: delegation.hops() - 1,
        transaction: delegation.transaction().map(str::to_owned),
        proof: Proof::Delegation {
            addressee: AgentName::from_audience(delegation.audience())
                .map_err(|_| TokenError::invalid_claim("aud", "an agent's facade"))?,
            validity: delegation.validity(),
        },
    })
}

/// Verifies `token`, parsed from `text`, and waits for fresher keys if it names an unknown one.
pub(crate) async fn verify_provider_token<'a>(
    issuer: &TrustedIssuer,
    token: UnverifiedToken<'a>,
    text: &'a str,
) -> Result<ProviderToken<'a>, TokenError> {
    match issuer.verify(token) {
        Err(error) if error.needs_keys() => {}
        verdict => return verdict,
    }
    // Boxed to keep the usual path's future small.
    Box::pin(issuer.keys().refresh_for(text)).await;
    issuer.verify(UnverifiedToken::parse(text)?)
}
