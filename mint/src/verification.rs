//! Checking a subject token's signature, and remembering what it said.

use std::sync::Arc;

use procura_jwks::{Claims, KeySource, TokenCache, TokenError, UnverifiedToken, VerifiedToken};
use procura_verify::{Origin, ProviderToken, TrustedIssuer};

use crate::own_tokens;
use crate::subject::{Login, Proof, Subject, User};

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

    pub(crate) fn find<'a>(trusted: &'a [Self], name: &str) -> Result<&'a Self, TokenError> {
        let found = trusted.iter().find(|issuer| issuer.name() == name);
        found.ok_or_else(|| TokenError::wrong_issuer(name, trusted.iter().map(Self::name)))
    }

    pub(crate) fn login(&self, audiences: Vec<String>) -> Login {
        Login {
            issuer: self.name().to_owned(),
            audiences,
            default_audience: self.audience.clone(),
        }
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
            deadline: None,
            proof: Proof::UserToken {
                login: self.login(token.audiences().to_vec()),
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
            let token = token.verify(&self.own_keys)?;
            return Ok(self.remember(&token, own_tokens::read(&token, &self.user_issuers)?));
        }
        let issuer = UserIssuer::find(&self.user_issuers, found)?;
        let token = verify_provider_token(&issuer.trusted, token, text).await?;
        Ok(self.remember(token.verified(), issuer.read(&token)?))
    }

    fn remember(&self, token: &VerifiedToken<'_>, subject: Subject) -> Arc<Subject> {
        let subject = Arc::new(subject);
        self.seen.insert(token, Arc::clone(&subject));
        subject
    }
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
