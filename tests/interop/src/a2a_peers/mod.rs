//! Servers and clients of the A2A SDKs.
