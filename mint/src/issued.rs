use std::fmt;
use std::time::Duration;

/// A token that the mint has signed.
pub struct Issued {
    pub(crate) token: String,
    pub(crate) id: String,
    pub(crate) hops: u64,
    pub(crate) expires_in: Duration,
}

impl Issued {
    /// The token itself, which is a secret.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Its RFC 8693 `issued_token_type`.
    pub fn token_type(&self) -> &'static str {
        "urn:ietf:params:oauth:token-type:jwt"
    }

    /// How long it has to live.
    pub fn expires_in(&self) -> Duration {
        self.expires_in
    }
}

impl fmt::Debug for Issued {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Issued")
            .field("id", &self.id)
            .field("expires_in", &self.expires_in)
            .finish_non_exhaustive()
    }
}
