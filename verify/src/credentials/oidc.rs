//! Users' own JWTs.

/// An agent's `oidc`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Oidc {
    /// The provider, exactly as its tokens' `iss` has it.
    pub issuer: String,
    /// What the tokens' `aud` must include.
    pub audience: String,
    /// The claim that gives the identity's subject: by default, the issuer's user claim.
    pub subject_claim: Option<String>,
    /// The claim that gives the end user. By default, and where a token lacks it, the subject.
    pub end_user_claim: Option<String>,
}

impl Oidc {
    /// Accepts `issuer`'s tokens for `audience`.
    pub fn new(issuer: impl Into<String>, audience: impl Into<String>) -> Self {
        Self {
            issuer: issuer.into(),
            audience: audience.into(),
            subject_claim: None,
            end_user_claim: None,
        }
    }
}
