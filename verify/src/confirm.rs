//! The online check of a verified user.

use std::pin::Pin;

use crate::Delegation;

/// Asks whether a verified user's delegation still stands, such as by introspection at the mint.
///
/// It is asked on every call with such a delegation, so it should keep its answers for a while.
pub trait UserConfirmer: Send + Sync + 'static {
    /// Asks about a delegation that has passed every other check.
    fn confirm<'a>(
        &'a self,
        delegation: &'a Delegation,
    ) -> Pin<Box<dyn Future<Output = Confirmation> + Send + 'a>>;
}

/// A [`UserConfirmer`]'s answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmation {
    /// The delegation stands.
    Active,
    /// It does not, and the call is refused.
    Inactive,
    /// Nobody could say. The user keeps their owner, but is presented as `a2a-asserted`.
    Unanswered,
}
