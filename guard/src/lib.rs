//! Keep users out of each other's A2A conversations, as a tower layer or a proxy.
