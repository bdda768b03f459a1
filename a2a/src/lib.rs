//! The A2A wire formats in each dialect, agent cards and SSE, with no I/O.
