use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus};
use kube::api::PostParams;
use kube::{Api, Client};
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use procura_jwks::{Timestamp, UnverifiedToken, Validity};
use procura_manifests::ApiFailure;
use tokio::sync::Semaphore;

use super::REQUEST_TIMEOUT;
use crate::rules::check_in_date;
use crate::{DEFAULT_WORKLOAD_AUDIENCE, ServiceAccount, WorkloadAuthenticator, WorkloadError};

/// The API server remembers its own verdict for 10 s, which makes 30 s in all.
const REMEMBER_FOR: Duration = Duration::from_secs(20);
const MAX_REMEMBERED: u64 = 100_000;
/// For each of the two queues.
const MAX_IN_FLIGHT: usize = 16;

/// Checks ServiceAccount tokens with the cluster's TokenReview API, so that a deleted pod or
/// account stops minting within about 30 seconds. It needs `create` on `tokenreviews`.
///
/// ```no_run
/// use procura_mint::manifests::{ClusterSource, Kind, Manifests};
/// use procura_mint::{Mint, SecretKeyStore, TokenReviewer};
///
/// # async fn start() -> Result<(), Box<dyn std::error::Error>> {
/// let client = kube::Client::try_default().await?;
/// let agents = Manifests::default();
/// let source = ClusterSource::new(client.clone(), [Kind::AgentRuntime, Kind::Workspace]);
/// source.watch(&agents).await?;
///
/// let workloads = TokenReviewer::new(client.clone());
/// let (mint, rotation) = Mint::builder("http://operator.system.svc/mint", agents, workloads)
///     .open(SecretKeyStore::new(client, "system", "mint-keys"))
///     .await?;
/// # Ok(())
/// # }
/// ```
pub struct TokenReviewer {
    reviews: Api<TokenReview>,
    audience: String,
    /// By the token's digest. A refusal is never kept.
    accepted: Cache<Box<[u8]>, (ServiceAccount, Validity)>,
    /// Tokens that were accepted once. Their reviews have a queue of their own, which a flood of
    /// forged tokens cannot fill.
    familiar: Cache<Box<[u8]>, ()>,
    renewals: Semaphore,
    first_reviews: Semaphore,
}

impl TokenReviewer {
    /// Accepts the cluster's tokens for [`DEFAULT_WORKLOAD_AUDIENCE`].
    pub fn new(client: Client) -> Self {
        Self {
            reviews: Api::all(client),
            audience: DEFAULT_WORKLOAD_AUDIENCE.to_owned(),
            accepted: Cache::builder()
                .max_capacity(MAX_REMEMBERED)
                .time_to_live(REMEMBER_FOR)
                .build(),
            familiar: Cache::builder()
                .max_capacity(MAX_REMEMBERED)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
            renewals: Semaphore::new(MAX_IN_FLIGHT),
            first_reviews: Semaphore::new(MAX_IN_FLIGHT),
        }
    }

    /// Asks for this audience instead.
    #[must_use]
    pub fn audience(self, audience: impl Into<String>) -> Self {
        Self {
            audience: audience.into(),
            ..Self::new(self.reviews.into_client())
        }
    }

    /// Fails if the client may not ask for reviews, which would otherwise show on the first call.
    pub async fn check_permission(&self) -> Result<(), ApiFailure> {
        self.ask("permission-check", &self.first_reviews)
            .await
            .map(drop)
    }

    async fn review(
        &self,
        token: &str,
        key: &[u8],
        now: Timestamp,
    ) -> Result<(ServiceAccount, Validity), WorkloadError> {
        // What cannot be a ServiceAccount's token costs the API server nothing.
        let validity = UnverifiedToken::parse(token)?
            .unverified_claims()
            .validity()?;
        check_in_date(validity, now)?;
        let queue = match self.familiar.get(key).await {
            Some(()) => &self.renewals,
            None => &self.first_reviews,
        };
        let verdict = self.ask(token, queue).await.map_err(|failure| {
            WorkloadError::Unavailable(format!("the token could not be reviewed: {failure}"))
        })?;
        let account = account_in(verdict, &self.audience)?;
        self.familiar.insert(key.into(), ()).await;
        Ok((account, validity))
    }

    async fn ask(&self, token: &str, queue: &Semaphore) -> Result<TokenReviewStatus, ApiFailure> {
        let request = TokenReview {
            spec: TokenReviewSpec {
                audiences: Some(vec![self.audience.clone()]),
                token: token.to_owned().into(),
            },
            ..TokenReview::default()
        };
        let answer = ApiFailure::within(REQUEST_TIMEOUT, async {
            let _turn = queue.acquire().await;
            self.reviews.create(&PostParams::default(), &request).await
        });
        Ok(answer.await?.status.unwrap_or_default())
    }
}

fn account_in(verdict: TokenReviewStatus, audience: &str) -> Result<ServiceAccount, WorkloadError> {
    let refuse = |why| Err(WorkloadError::Invalid(why));
    if verdict.authenticated != Some(true) {
        let why = verdict.error.as_deref().unwrap_or("it gave no reason");
        return refuse(format!("the cluster refuses the token: {why}"));
    }
    // An authenticator that knows nothing of audiences accepts any, and names none.
    if !verdict
        .audiences
        .iter()
        .flatten()
        .any(|found| found == audience)
    {
        return refuse(format!("the token is not for the audience {audience:?}"));
    }
    let user = verdict.user.and_then(|user| user.username);
    user.unwrap_or_default().parse()
}

#[async_trait]
impl WorkloadAuthenticator for TokenReviewer {
    async fn authenticate(
        &self,
        token: &str,
        now: Timestamp,
    ) -> Result<ServiceAccount, WorkloadError> {
        let key = digest(&SHA256, token.as_bytes());
        let (account, validity) = match self.accepted.get(key.as_ref()).await {
            Some(accepted) => accepted,
            None => {
                let review = Box::pin(self.review(token, key.as_ref(), now));
                let shared = self.accepted.try_get_with(key.as_ref().into(), review);
                shared.await.map_err(Arc::unwrap_or_clone)?
            }
        };
        check_in_date(validity, now)?;
        Ok(account)
    }
}

impl fmt::Debug for TokenReviewer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenReviewer")
            .field("audience", &self.audience)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use procura_verify::testing::TestMint;
    use serde_json::{Value, json};

    use super::*;

    fn acceptance() -> Value {
        json!({
            "authenticated": true,
            "audiences": ["procura-mint"],
            "user": {"username": "system:serviceaccount:prod:support-facade"},
        })
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_queue_of_strangers_holds_up_no_familiar_token() {
        let api_server = tower::service_fn(async |_| {
            let review = json!({"spec": {"token": ""}, "status": acceptance()}).to_string();
            Ok::<_, std::io::Error>(axum::http::Response::new(review))
        });
        let reviewer = TokenReviewer::new(Client::new(api_server, "default"));
        let [familiar, stranger] =
            [(); 2].map(|()| TestMint::new().sign("JWT", &json!({"exp": 4e9})));
        let now = Timestamp::now();
        assert!(reviewer.authenticate(&familiar, now).await.is_ok());

        reviewer
            .accepted
            .invalidate(digest(&SHA256, familiar.as_bytes()).as_ref())
            .await;
        let flood = reviewer
            .first_reviews
            .acquire_many(MAX_IN_FLIGHT as u32)
            .await;
        assert!(reviewer.authenticate(&familiar, now).await.is_ok());
        let held_up = reviewer.authenticate(&stranger, now).await;
        assert!(matches!(held_up, Err(WorkloadError::Unavailable(_))));
        drop(flood);
        assert!(reviewer.authenticate(&stranger, now).await.is_ok());
    }

    fn judge(member: &str, value: Value) -> Result<ServiceAccount, WorkloadError> {
        let mut verdict = acceptance();
        verdict[member] = value;
        account_in(serde_json::from_value(verdict).unwrap(), "procura-mint")
    }

    #[test]
    fn a_review_must_name_an_account_and_our_audience() {
        let account = ServiceAccount::new("prod", "support-facade");
        assert_eq!(
            judge("audiences", json!(["x", "procura-mint"])),
            Ok(account)
        );
        for (member, value) in [
            ("authenticated", Value::Null),
            ("authenticated", json!(false)),
            ("audiences", Value::Null),
            ("audiences", json!(["https://kubernetes.default.svc"])),
            ("user", Value::Null),
            ("user", json!({"username": "alice"})),
        ] {
            let outcome = judge(member, value);
            assert!(
                matches!(outcome, Err(WorkloadError::Invalid(_))),
                "{member}"
            );
        }
    }
}
