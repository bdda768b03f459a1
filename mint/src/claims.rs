//! The payload of what the mint signs.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use procura_jwks::{KeyError, Signer, Timestamp};
use procura_verify::{AgentName, Origin};
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub(crate) struct Payload<'a> {
    pub(crate) iss: &'a str,
    pub(crate) sub: &'a str,
    pub(crate) aud: &'a str,
    pub(crate) act: Option<Actors<'a>>,
    pub(crate) origin: &'a Origin,
    pub(crate) del: u64,
    pub(crate) iat: Timestamp,
    pub(crate) exp: Timestamp,
    pub(crate) jti: &'a str,
    pub(crate) txn: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sub_iss: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sub_scope: Option<&'a str>,
}

impl Payload<'_> {
    pub(crate) fn sign(&self, signer: &dyn Signer, token_type: &str) -> Result<String, KeyError> {
        let mut json = Vec::with_capacity(512);
        serde_json::to_writer(&mut json, self)
            .map_err(|error| KeyError::Signing(error.to_string()))?;
        procura_jwks::sign_token(signer, token_type, &json)
    }
}

/// Serializes as RFC 8693's nested `act`.
#[derive(Clone, Copy)]
pub(crate) struct Actors<'a> {
    pub(crate) latest: &'a AgentName,
    pub(crate) earlier: &'a [AgentName],
}

impl<'a> Actors<'a> {
    pub(crate) fn of(chain: &'a [AgentName]) -> Option<Self> {
        let (latest, earlier) = chain.split_first()?;
        Some(Self { latest, earlier })
    }
}

impl Serialize for Actors<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let earlier = Self::of(self.earlier);
        let mut act = serializer.serialize_struct("act", 1 + usize::from(earlier.is_some()))?;
        act.serialize_field("sub", self.latest.actor())?;
        if let Some(earlier) = earlier {
            act.serialize_field("act", &earlier)?;
        }
        act.end()
    }
}

/// 128 random bits, for a `jti`.
pub(crate) fn unique_id() -> Result<String, KeyError> {
    let mut bits = [0; 16];
    aws_lc_rs::rand::fill(&mut bits).map_err(|_| KeyError::Signing("no randomness".into()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bits))
}
