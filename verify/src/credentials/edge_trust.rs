//! Headers that a proxy sets after it has authenticated the user.

use http::HeaderName;

/// An agent's `edgeTrust`. It counts only on connections from a
/// [trusted proxy](crate::VerifierBuilder::trusted_proxy).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EdgeTrust {
    /// The header with the subject: `x-user-id` by default.
    pub subject: HeaderName,
    /// The header with the end user, who is otherwise the subject: `x-user-id` by default.
    pub end_user: HeaderName,
    /// The header with the `email` claim: `x-user-email` by default.
    pub email: HeaderName,
    /// The header with the `role` claim: `x-user-roles` by default.
    pub role: HeaderName,
    /// More headers, each with the name of the claim that it gives. One for `email` or `role`
    /// takes the place of that claim's usual header.
    pub claims_from_headers: Vec<(HeaderName, String)>,
}

impl Default for EdgeTrust {
    fn default() -> Self {
        Self {
            subject: HeaderName::from_static("x-user-id"),
            end_user: HeaderName::from_static("x-user-id"),
            email: HeaderName::from_static("x-user-email"),
            role: HeaderName::from_static("x-user-roles"),
            claims_from_headers: Vec::new(),
        }
    }
}

impl EdgeTrust {
    /// Takes both the subject and the end user from `header`, and ignores `x-user-id`.
    #[must_use]
    pub fn user_header(self, header: HeaderName) -> Self {
        Self {
            subject: header.clone(),
            end_user: header,
            ..self
        }
    }

    /// Every header that this reads.
    pub fn headers(&self) -> impl Iterator<Item = &HeaderName> {
        [&self.subject, &self.end_user, &self.email, &self.role]
            .into_iter()
            .chain(self.claims_from_headers.iter().map(|(header, _)| header))
    }
}
