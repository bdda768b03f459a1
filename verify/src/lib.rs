//! Verify `X-Omnia-Delegation` tokens and the credential that they arrive on.

mod agent;
mod credentials;
mod origin;

pub use agent::{AgentName, InvalidAgentName};
pub use credentials::{
    CALLER_SCOPE, CallerBinding, ClientKey, ClientKeys, Credentials, EdgeTrust, KeyHash, Oidc,
    SharedToken,
};
pub use origin::Origin;
pub use procura_jwks::{Clock, Excerpt, KeySet, KeySource, Timestamp, TokenError, Validity};
#[cfg(feature = "remote")]
pub use procura_jwks::{FetchError, HttpClient, KeyLocation};
