//! A subject token, reduced to what the decision needs.

use procura_jwks::Validity;
use procura_verify::{AgentName, Origin};

/// What an authentic subject token says. Whether it is in date, and whether it is the caller's to
/// exchange, is still to be decided.
#[derive(Debug)]
pub(crate) struct Subject {
    pub(crate) user: User,
    /// The agents that have acted for the user so far, the latest first.
    pub(crate) actors: Vec<AgentName>,
    /// The most that the next token's `del` may be, before the mint's own limit.
    pub(crate) hops_left: u64,
    /// Absent at the start of a chain.
    pub(crate) transaction: Option<String>,
    pub(crate) proof: Proof,
}

/// The user as the next token names them.
#[derive(Debug)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) origin: Origin,
    /// A verified user's identity provider.
    pub(crate) issuer: Option<String>,
    /// Tells an asserted user from the same name asserted elsewhere.
    pub(crate) scope: Option<String>,
}

/// The kind of token, with what ties it to a caller and a time.
#[derive(Debug)]
pub(crate) enum Proof {
    /// An identity provider signed for the user.
    UserToken {
        issuer: String,
        audiences: Vec<String>,
        /// The issuer's audience for agents that name none.
        default_audience: Option<String>,
        may_act: Option<String>,
        validity: Validity,
    },
    /// This mint signed for an earlier hop.
    Delegation {
        addressee: AgentName,
        validity: Validity,
    },
    /// The caller's word.
    Assertion,
}
