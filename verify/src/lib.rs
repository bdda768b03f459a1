//! Verify X-Omnia-Delegation tokens and the credential that they arrive on.
