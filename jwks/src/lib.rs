//! Keys and signatures for Procura: JWS, key sets and key rotation.
