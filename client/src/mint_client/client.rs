use std::fmt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use procura_net::client::HttpClient;
use procura_verify::proof::ProofKey;
use procura_verify::revocation::{Revocations, Watch};
use procura_verify::{AgentName, Confirmation, Delegation, TokenKind, UserConfirmer, header};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::Url;

use super::exchange::{Exchange, unusable};
use super::reply::{self, Introspection, Issued};
use super::revocations::Following;
use super::subject::GRANT;
use super::token::prove;
use super::{DelegationToken, Grant, MintError, Subject};
use crate::config::{ConfigError, shown};
use crate::fingerprint::Fingerprint;
use crate::loads::Loads;
use crate::token::TokenFile;

pub(super) const MAX_REPLY_BYTES: usize = 64 * 1024;
const MAX_TOKEN_REUSE: Duration = Duration::from_mins(5);
/// Short, because the time that a grant has been reused for is lost to the task that gets it.
const MAX_GRANT_REUSE: Duration = Duration::from_secs(30);
/// With the 2 s that the mint may take to see a change, that change applies within 30 s.
const ANSWER_REUSE: Duration = Duration::from_secs(28);
/// Spares a mint that is struggling, and the log, a question on every call.
const SILENCE_REUSE: Duration = Duration::from_secs(2);

/// Gets one agent's delegation tokens from a mint. Clones share a cache and connections.
///
/// It needs none of the crate's default features.
#[derive(Clone)]
pub struct MintClient(Arc<Shared>, Option<AgentName>);

/// The mint's answers, by the whole request that got them.
type Answers<T> = Loads<Fingerprint, T, MintError>;

struct Shared {
    url: Url,
    service_account_token_file: TokenFile,
    http: HttpClient,
    /// What its tokens are bound to.
    key: Arc<ProofKey>,
    tokens: Answers<DelegationToken>,
    grants: Answers<Grant>,
    confirmations: Answers<Confirmation>,
    is_silent: AtomicBool,
    revocations: Revocations,
    following: Following,
}

impl MintClient {
    /// A client of the mint at `mint`, which may have a path. The ServiceAccount token is read
    /// again on every use, so the kubelet can replace it.
    pub fn new(
        mint: &Url,
        service_account_token_file: impl Into<PathBuf>,
        http: HttpClient,
    ) -> Result<Self, ConfigError> {
        let refused = |cause| ConfigError(format!("the mint's URL is refused: {cause}"));
        let key = ProofKey::generate().map_err(|cause| ConfigError(cause.to_string()))?;
        Ok(Self(
            Arc::new(Shared {
                url: HttpClient::parse_url(mint.as_str()).map_err(refused)?,
                service_account_token_file: TokenFile::new(service_account_token_file),
                http,
                key: Arc::new(key),
                tokens: Answers::new(),
                grants: Answers::new(),
                confirmations: Answers::new(),
                is_silent: AtomicBool::new(false),
                revocations: Revocations::default(),
                following: Following::default(),
            }),
            None,
        ))
    }

    /// Tells the mint which agent is asking. An agent with a `workload` must, and the
    /// [`feed`](Self::feed) is then never another agent's.
    #[must_use]
    pub fn agent(self, agent: AgentName) -> Self {
        Self(self.0, Some(agent))
    }

    /// A token for calling `target` on behalf of `subject`, beside a client key.
    ///
    /// A token is reused for at most five minutes and half of its life, which leaves the target
    /// time for an onward call. Concurrent callers share one exchange.
    pub async fn exchange(
        &self,
        subject: &Subject,
        target: &AgentName,
    ) -> Result<DelegationToken, MintError> {
        self.token(subject, target, None).await
    }

    /// Like [`exchange`](Self::exchange), for a target in the agent's `calls` that takes `tokens`.
    /// Send the token's [`headers`](DelegationToken::headers), and no key.
    ///
    /// A mint that knows the pair only from `a2aClients` gives a token that needs the key, which
    /// its [`kind`](DelegationToken::kind) shows.
    pub async fn exchange_keyless(
        &self,
        subject: &Subject,
        target: &AgentName,
        tokens: TokenKind,
    ) -> Result<DelegationToken, MintError> {
        self.token(subject, target, Some(tokens)).await
    }

    pub(crate) async fn token(
        &self,
        subject: &Subject,
        target: &AgentName,
        keyless: Option<TokenKind>,
    ) -> Result<DelegationToken, MintError> {
        let exchange = self.prepare(subject, Some(target), keyless)?;
        let ask = async || {
            let (url, mut headers) = (self.endpoint("token"), HeaderMap::new());
            if keyless.is_some() {
                headers.insert(
                    header::DPOP,
                    prove(&self.0.key, &Method::POST, url.as_str(), None)?,
                );
            }
            let issued: Issued = self.post(&url, headers, &exchange.form()).await?;
            let token =
                DelegationToken::read(&issued.access_token, &self.0.key, &self.0.revocations)
                    .map_err(unusable)?;
            exchange.check_limits(token.claims())?;
            let reuse = token_reuse(issued.life());
            match token.kind() {
                kind if kind == keyless => Ok((token, reuse)),
                // The caller would count on a guard to keep its users apart, and there may be none.
                Some(TokenKind::Bearer) => Err(unusable(format_args!(
                    "it is a bearer token, and {target} is not known here to take those"
                ))),
                Some(_) if keyless.is_none() => {
                    Err(unusable("it is bound to a key that was not shown"))
                }
                // The manifests are changing, and one of the two sides has yet to see it.
                _ => Ok((token, reuse.min(SILENCE_REUSE))),
            }
        };
        let token = self.0.tokens.get(exchange.key(), ask).await?;
        token.watch().map_or(Ok(()), Watch::check)?;
        Ok(token)
    }

    /// Stops reusing `token`, which `target` has refused.
    pub(crate) fn forget(
        &self,
        subject: &Subject,
        (target, keyless): (&AgentName, Option<TokenKind>),
        token: &DelegationToken,
    ) {
        // Without a ServiceAccount token the next exchange fails before it reaches the cache.
        if let Ok(exchange) = self.prepare(subject, Some(target), keyless) {
            self.0.tokens.forget(&exchange.key(), token);
        }
    }

    /// A grant for `subject`, to get while its token is still valid and to exchange, as
    /// [`Subject::Grant`], for as long as a task runs. The agent needs a `maxTaskDuration`.
    pub async fn grant(&self, subject: &Subject) -> Result<Grant, MintError> {
        let exchange = self.prepare(subject, None, None)?;
        let ask = async || {
            let url = self.endpoint("token");
            let issued: Issued = self.post(&url, HeaderMap::new(), &exchange.form()).await?;
            let (answer, claims) = Grant::read(&issued.access_token).map_err(unusable)?;
            exchange.check_limits(&claims)?;
            Ok((answer, MAX_GRANT_REUSE.min(issued.life() / 10)))
        };
        self.0.grants.get(exchange.key(), ask).await
    }

    /// Whether the last request for a grant went unanswered.
    pub(crate) fn is_silent(&self) -> &AtomicBool {
        &self.0.is_silent
    }

    /// Stops reusing the last grant for `subject`.
    pub(crate) fn forget_grant(&self, subject: &Subject) {
        if let Ok(exchange) = self.prepare(subject, None, None) {
            self.0.grants.remove(&exchange.key());
        }
    }

    /// Asks whether a delegation token that this agent was given still stands.
    async fn introspect(&self, token: &SecretString) -> Result<bool, MintError> {
        let mut form = vec![("token", token.expose_secret())];
        form.extend(self.1.as_ref().map(|agent| ("client_id", agent.as_str())));
        let url = self.endpoint("introspect");
        let answer: Introspection = self.post(&url, self.bearer()?, &form).await?;
        Ok(answer.active)
    }

    /// Without a target, it asks for a grant.
    fn prepare<'a>(
        &'a self,
        subject: &'a Subject,
        target: Option<&AgentName>,
        keyless: Option<TokenKind>,
    ) -> Result<Exchange<'a>, MintError> {
        Ok(Exchange {
            actor_token: self.service_account_token()?,
            client_id: self.agent_name(),
            subject: subject.to_form(),
            wanted: match target {
                Some(target) => ("audience", target.audience()),
                None => ("requested_token_type", GRANT.to_owned()),
            },
            keyless,
            limits: subject
                .limits_for(target)?
                .map(|it| (it.clone(), it.to_string())),
        })
    }

    pub(super) fn agent_name(&self) -> Option<&AgentName> {
        self.1.as_ref()
    }

    /// The revocations that its [feeds](Self::feed) have heard. It gives no token of a user among them.
    pub fn revocations(&self) -> &Revocations {
        &self.0.revocations
    }

    pub(super) fn following(&self) -> &Following {
        &self.0.following
    }

    pub(super) fn http(&self) -> &HttpClient {
        &self.0.http
    }

    pub(super) fn endpoint(&self, name: &str) -> Url {
        let mut url = self.0.url.clone();
        url.set_path(&format!("{}/{name}", url.path().trim_end_matches('/')));
        url
    }

    /// The headers of a request that has the ServiceAccount token as its bearer.
    pub(super) fn bearer(&self) -> Result<HeaderMap, MintError> {
        let bearer = format!("Bearer {}", self.service_account_token()?.expose_secret());
        let mut bearer = HeaderValue::try_from(bearer).map_err(unusable)?;
        bearer.set_sensitive(true);
        Ok(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
    }

    fn service_account_token(&self) -> Result<SecretString, MintError> {
        let file = &self.0.service_account_token_file;
        file.read().map_err(|cause| MintError::ServiceAccountToken {
            path: file.path.clone(),
            cause: cause.to_string(),
        })
    }

    async fn post<T: DeserializeOwned>(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        form: &[(&str, &str)],
    ) -> Result<T, MintError> {
        procura_verify::trace::pass_on(&mut headers);
        let reply = (self.0.http)
            .post_form(url, headers, form, MAX_REPLY_BYTES)
            .await?;
        reply::read(url, &reply)
    }
}

impl UserConfirmer for MintClient {
    fn confirm<'a>(
        &'a self,
        delegation: &'a Delegation,
    ) -> Pin<Box<dyn Future<Output = Confirmation> + Send + 'a>> {
        self.follow_if_wanted();
        let token = delegation.token();
        let ask = move || async move {
            Ok(match self.introspect(token).await {
                Ok(true) => (Confirmation::Active, ANSWER_REUSE),
                Ok(false) => (Confirmation::Inactive, ANSWER_REUSE),
                Err(error) => {
                    tracing::warn!(%error, "cannot confirm a user, who counts as asserted");
                    (Confirmation::Unanswered, SILENCE_REUSE)
                }
            })
        };
        let key = Fingerprint::of(&[token.expose_secret()]);
        Box::pin(async move {
            let answer = self.0.confirmations.get(key, ask).await;
            answer.unwrap_or(Confirmation::Unanswered)
        })
    }

    fn revocations(&self) -> Option<Revocations> {
        Some(self.follow_revocations())
    }
}

pub(super) fn token_reuse(life: Duration) -> Duration {
    MAX_TOKEN_REUSE.min(life / 2)
}

impl fmt::Debug for MintClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MintClient")
            .field("url", &shown(&self.0.url))
            .finish_non_exhaustive()
    }
}
