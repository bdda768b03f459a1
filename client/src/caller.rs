//! Whom a call is for.

use std::sync::Arc;

use procura_verify::Identity;
use secrecy::{ExposeSecret, SecretString};

use crate::fingerprint::Fingerprint;
use crate::long_task::GrantSlot;
use crate::{MintError, Subject};

/// Whom a call is for. Inside a guarded agent, this is the inbound [`Identity`], which converts.
#[derive(Clone, Debug)]
pub struct Caller {
    user: User,
    /// The user's access token from their identity provider, for cross-application access.
    access_token: Option<Arc<SecretString>>,
    pub(crate) grant_slot: GrantSlot,
}

#[derive(Clone, Debug)]
pub(crate) enum User {
    Inbound(Identity),
    /// Not checked here: the mint says who it is.
    Token(Arc<SecretString>),
    Asserted(Arc<str>),
    Nobody,
}

impl Caller {
    /// A user who did not arrive through a verifier, by their JWT. The mint verifies it.
    pub fn with_token(token: impl Into<SecretString>) -> Self {
        let token = Arc::new(token.into());
        Self {
            access_token: Some(token.clone()),
            ..Self::of(User::Token(token))
        }
    }

    /// A user whom the agent itself vouches for.
    pub fn asserted(name: &str) -> Self {
        Self::of(User::Asserted(name.into()))
    }

    /// No user. A call that needs a delegation token fails.
    pub fn nobody() -> Self {
        Self::of(User::Nobody)
    }

    /// Takes the user's Okta token from the inbound request's `x-datarobot-external-access-token`.
    #[cfg(feature = "datarobot")]
    #[must_use]
    pub fn with_gateway_token(mut self, inbound: &http::HeaderMap) -> Self {
        let header = inbound.get(procura_verify::header::reserved::GATEWAY_TOKEN);
        let token = header.and_then(|value| crate::credential::bare_token(value.to_str().ok()?));
        self.access_token = token
            .map(|token| Arc::new(token.into()))
            .or(self.access_token);
        self
    }

    fn of(user: User) -> Self {
        Self {
            user,
            access_token: None,
            grant_slot: GrantSlot::default(),
        }
    }

    pub(crate) fn user(&self) -> &User {
        &self.user
    }

    pub(crate) fn access_token(&self) -> Option<&str> {
        self.access_token
            .as_deref()
            .map(ExposeSecret::expose_secret)
    }

    /// What the mint exchanges for a delegation token.
    pub(crate) fn subject(&self) -> Result<Subject, MintError> {
        match &self.user {
            User::Inbound(identity) => Subject::for_identity(identity),
            User::Token(token) => Ok(Subject::Token(SecretString::clone(token))),
            User::Asserted(name) => Ok(Subject::asserted(&**name)),
            User::Nobody => Err(MintError::NoUser),
        }
    }

    /// Names one of this caller's conversations, and never another caller's.
    pub(crate) fn conversation_key(&self, id: &str) -> Fingerprint {
        let (kind, owner) = match &self.user {
            User::Inbound(identity) => ("owner", identity.owner().as_str()),
            // The claims of a token that nobody has verified yet prove nothing; its text does.
            User::Token(token) => ("token", token.expose_secret()),
            User::Asserted(name) => ("asserted", &**name),
            User::Nobody => ("token", ""),
        };
        // Behind a gateway many users may share one identity, and differ only in this token.
        Fingerprint::of(&[kind, owner, self.access_token().unwrap_or_default(), id])
    }
}

impl From<Identity> for Caller {
    fn from(identity: Identity) -> Self {
        Self::of(User::Inbound(identity))
    }
}

impl From<&Identity> for Caller {
    fn from(identity: &Identity) -> Self {
        identity.clone().into()
    }
}

impl From<&Caller> for Caller {
    fn from(caller: &Caller) -> Self {
        caller.clone()
    }
}
