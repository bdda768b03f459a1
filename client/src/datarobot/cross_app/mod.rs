//! Okta's cross-application access: the caller's token buys an identity assertion (ID-JAG), which
//! buys an access token for the target.

mod flow;
mod principal;

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue};
use procura_verify::{HttpClient, HttpError, Timestamp, Validity};
use procura_wire::a2a::Card;
use serde::Deserialize;
use serde_json::Value;
use url::{Origin, Url};

use self::flow::{Flow, JWT_BEARER_GRANT};
pub(super) use self::principal::Principal;
use crate::config::shown;
use crate::credential::bearer;
use crate::error::excerpt;
use crate::fingerprint::Fingerprint;
use crate::loads::Loads;
use crate::transport::{MAX_REPLY, redact};
use crate::{ConfigError, Failure};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_REUSE: Duration = Duration::from_secs(3600);
/// A token is not reused this close to its end, so that it cannot lapse on its way.
const REUSE_MARGIN: Duration = Duration::from_secs(60);

pub(super) struct CrossAppAccess {
    /// Cards can be listed without it, so its absence fails only the calls.
    principal: Result<Principal, ConfigError>,
    trusted_origins: Vec<Origin>,
    http: HttpClient,
    tokens: Loads<Fingerprint, AccessToken, Failure>,
}

#[derive(Clone)]
struct AccessToken {
    header: HeaderValue,
    /// The origins in its `aud`, if it has that claim.
    audiences: Option<Vec<Origin>>,
}

#[derive(Deserialize)]
struct Issued {
    access_token: String,
    expires_in: Option<f64>,
}

/// What a JWT says of itself. Unverified, so it only ever narrows what is done with the token.
// Not through `UnverifiedToken`, with which a token of another algorithm would lose its expiry.
#[derive(Default, Deserialize)]
struct Hints {
    iss: Option<String>,
    exp: Option<f64>,
    aud: Option<Value>,
}

impl Hints {
    fn of(token: &str) -> Self {
        let read = || {
            let payload = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
            serde_json::from_slice(&payload).ok()
        };
        read().unwrap_or_default()
    }

    fn audiences(&self) -> Option<Vec<Origin>> {
        let names = match self.aud.as_ref()? {
            Value::Array(names) => names.as_slice(),
            name => std::slice::from_ref(name),
        };
        let origins = names.iter().filter_map(|name| origin_of(name.as_str()?));
        Some(origins.collect())
    }

    fn seconds_left(&self) -> Option<f64> {
        Some(self.exp? - Timestamp::now().unix() as f64)
    }
}

impl CrossAppAccess {
    pub(super) fn new(
        principal: Result<Principal, ConfigError>,
        trusted_origins: Vec<Origin>,
        http: HttpClient,
    ) -> Self {
        Self {
            principal,
            trusted_origins,
            http: http.with_timeout(REQUEST_TIMEOUT),
            tokens: Loads::new(),
        }
    }

    /// The `Authorization` for a call to the agent of `card`. With `must_be_for`, only a token for
    /// a resource on that URL's origin will do.
    pub(super) async fn authorization(
        &self,
        caller_token: &str,
        card: &Card,
        must_be_for: Option<&Url>,
    ) -> Result<HeaderValue, Failure> {
        let flow = Flow::of(card).map_err(Failure::Credential)?;
        let check_resource = |origins: &[Origin]| match must_be_for {
            Some(url) if !origins.contains(&url.origin()) => Err(untrusted(
                url,
                "an access token follows a registry card only to the origin of \
                 DATAROBOT_ENDPOINT, or of the resource that the token is for",
            )),
            _ => Ok(()),
        };
        check_resource(flow.resource.and_then(origin_of).as_slice())?;
        self.permit(caller_token, &flow)?;
        let exchange = || async {
            let issued = self.exchange(caller_token, &flow).await?;
            let token = AccessToken {
                header: bearer(&issued.access_token)?,
                audiences: Hints::of(&issued.access_token).audiences(),
            };
            Ok((token, reuse_period(&issued)))
        };
        let key = flow.cache_key(caller_token);
        let token = self.tokens.get(key, exchange).await?;
        // A server may ignore the resource that was asked for, and issue its usual audience.
        token.audiences.as_deref().map_or(Ok(()), check_resource)?;
        Ok(token.header)
    }

    /// Runs before the cache is asked, so that an expired token cannot buy a cached one.
    fn permit(&self, caller_token: &str, flow: &Flow<'_>) -> Result<(), Failure> {
        let hints = Hints::of(caller_token);
        if let Some(left) = hints
            .seconds_left()
            .filter(|left| *left < -Validity::LEEWAY.as_secs_f64())
        {
            let cause = format!("the caller's access token expired {:.0}s ago", -left);
            return Err(Failure::Credential(cause));
        }
        let issuer = hints.iss.as_deref().and_then(origin_of);
        let rule = match issuer {
            Some(_) => "the caller's token is exchanged only at its own issuer",
            None => "the caller's token is not a JWT that names its issuer's URL",
        };
        for url in [&flow.exchange_url, &flow.token_url] {
            let origin = url.origin();
            if issuer.as_ref() != Some(&origin) && !self.trusted_origins.contains(&origin) {
                return Err(untrusted(url, rule));
            }
        }
        Ok(())
    }

    async fn exchange(&self, caller_token: &str, flow: &Flow<'_>) -> Result<Issued, Failure> {
        let mut form = vec![
            (
                "grant_type",
                "urn:ietf:params:oauth:grant-type:token-exchange",
            ),
            (
                "subject_token_type",
                "urn:ietf:params:oauth:token-type:access_token",
            ),
            (
                "requested_token_type",
                "urn:ietf:params:oauth:token-type:id-jag",
            ),
            ("audience", flow.audience),
            ("scope", &flow.scope),
        ];
        form.extend(flow.resource.map(|resource| ("resource", resource)));
        let subject = ("subject_token", caller_token);
        let identity = self.post(&flow.exchange_url, &form, subject).await?;

        let assertion = ("assertion", identity.access_token.as_str());
        self.post(
            &flow.token_url,
            &[("grant_type", JWT_BEARER_GRANT)],
            assertion,
        )
        .await
    }

    /// One token request, of `form`, the `token` to trade, and the proof of who asks.
    async fn post(
        &self,
        url: &Url,
        form: &[(&str, &str)],
        token: (&str, &str),
    ) -> Result<Issued, Failure> {
        let principal =
            (self.principal.as_ref()).map_err(|cause| Failure::Credential(cause.to_string()))?;
        let proof =
            (principal.assertion(url)).map_err(|cause| Failure::Credential(cause.into()))?;
        let rest = [
            token,
            (
                "client_assertion_type",
                "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            ),
            ("client_assertion", &proof),
        ];
        let failed = |cause| Failure::Exchange {
            url: shown(url),
            cause: Box::new(cause),
        };
        let headers =
            HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
        let form = [form, &rest].concat();
        let reply = self.http.post_form(url, headers, &form, MAX_REPLY).await;
        let reply = reply.map_err(|error| match error {
            // These two hold the whole URL, whose query may be a key.
            HttpError::Unreachable { cause, .. } => failed(Failure::Connection(cause)),
            HttpError::TooLarge { limit, .. } => failed(Failure::TooLarge(limit)),
            refused => Failure::Credential(format!("the card's token endpoint: {refused}")),
        })?;
        let (status, body) = (reply.status(), reply.into_body());
        if !status.is_success() {
            let body = excerpt(&redact(&body, [token.1, &proof]));
            return Err(failed(Failure::Status { status, body }));
        }
        serde_json::from_slice(&body)
            .map_err(|_| failed(Failure::Malformed("it is not a token response".into())))
    }
}

pub(super) fn untrusted(url: &Url, rule: &'static str) -> Failure {
    let origin = url.origin().ascii_serialization();
    Failure::UntrustedOrigin { origin, rule }
}

fn origin_of(url: &str) -> Option<Origin> {
    Some(Url::parse(url).ok()?.origin())
}

/// A token that does not say when it ends is not reused.
fn reuse_period(issued: &Issued) -> Duration {
    let claimed = Hints::of(&issued.access_token).seconds_left();
    let seconds = issued
        .expires_in
        .into_iter()
        .chain(claimed)
        .reduce(f64::min);
    let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    life.unwrap_or_default()
        .min(LONGEST_REUSE)
        .saturating_sub(REUSE_MARGIN)
}

impl fmt::Debug for CrossAppAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CrossAppAccess").finish_non_exhaustive()
    }
}
