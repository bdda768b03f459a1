//! Decide a call from ToolPolicies, on Cedar and CEL.
