//! The entries of `authentication`.

use http::HeaderValue;
use procura_a2a::Card;
use secrecy::{ExposeSecret, SecretString};
use url::{Origin, Url};

use super::cross_app::CrossAppAccess;
use crate::credential::bearer;
use crate::{Caller, Failure};

#[derive(Debug)]
pub(crate) enum Provider {
    /// `datarobot_api_key`.
    ApiKey(SecretString),
    /// `datarobot_api_key` with the account's own token, for an agent whose URL comes from the
    /// registry. Anyone in the tenant can publish a card there, so the origins are limited.
    ConfinedApiKey(SecretString, Vec<Origin>),
    /// `okta_cross_app_access`.
    CrossApp(CrossAppAccess),
}

impl Provider {
    pub(crate) fn is_callers(&self) -> bool {
        matches!(self, Self::CrossApp(_))
    }

    pub(crate) async fn authorization(
        &self,
        caller: &Caller,
        card: Option<&Card>,
        url: &Url,
    ) -> Result<HeaderValue, Failure> {
        match self {
            Self::ConfinedApiKey(_, origins) if !origins.contains(&url.origin()) => {
                Err(Failure::Credential(format!(
                    "the registry's card points at {}, and DATAROBOT_API_TOKEN goes only to the \
                     origin of DATAROBOT_ENDPOINT or a --trusted-origin",
                    url.origin().ascii_serialization()
                )))
            }
            Self::ApiKey(key) | Self::ConfinedApiKey(key, _) => bearer(key.expose_secret()),
            Self::CrossApp(exchange) => {
                let token = caller.access_token().ok_or_else(|| {
                    Failure::Credential(
                        "cross-application access needs the caller's token, from the header \
                         x-datarobot-external-access-token or from --user-token"
                            .into(),
                    )
                })?;
                match card {
                    Some(card) => exchange.authorization(token, card).await,
                    None => bearer(token),
                }
            }
        }
    }
}
