//! The decision: a function of the caller, the subject, the directory and the time.

use std::time::Duration;

use procura_jwks::{Excerpt, Timestamp, TokenError, Validity};
use procura_verify::{AgentName, LEEWAY};

use crate::subject::{Proof, Subject};
use crate::{AgentDirectory, CallDenied, Caller, Reason, Refusal, ServiceAccount, Unidentified};

pub(crate) struct Rules {
    pub(crate) directory: Box<dyn AgentDirectory>,
    pub(crate) max_depth: u8,
    pub(crate) token_ttl: Duration,
}

/// The terms on which a token may be issued. Only [`Rules`] makes one.
#[derive(Debug)]
pub(crate) struct Permit {
    hops: u64,
    expires_at: Timestamp,
}

impl Permit {
    pub(crate) fn hops(&self) -> u64 {
        self.hops
    }

    pub(crate) fn expires_at(&self) -> Timestamp {
        self.expires_at
    }
}

impl Rules {
    pub(crate) fn identify(&self, account: &ServiceAccount) -> Result<Caller, Refusal> {
        if !self.directory.is_ready() {
            return Err(Reason::Unavailable.because("the mint is still reading its agents"));
        }
        self.directory.identify(account).map_err(|cause| {
            let reason = match cause {
                Unidentified::Shared(_) => Reason::SharedServiceAccount,
                _ => Reason::UnknownServiceAccount,
            };
            reason.because(format_args!("ServiceAccount {account} {cause}"))
        })
    }

    pub(crate) fn permit_token(
        &self,
        caller: &Caller,
        subject: &Subject,
        target: &AgentName,
        now: Timestamp,
    ) -> Result<Permit, Refusal> {
        let subject_expiry = admit(caller, subject, now)?;
        self.check_call(&caller.name, target)
            .map_err(|why| Reason::TargetNotAllowed.because(why))?;
        let expires_at = now + self.token_ttl;
        Ok(Permit {
            hops: self.hops_left(subject)?,
            expires_at: subject_expiry.map_or(expires_at, |limit| limit.min(expires_at)),
        })
    }

    fn check_call(&self, caller: &AgentName, target: &AgentName) -> Result<(), String> {
        let verdict = if caller.namespace() == target.namespace() {
            self.directory.check_call(caller, target)
        } else {
            Err(CallDenied::OtherNamespace)
        };
        verdict.map_err(|why| format!("{caller} may not call {target}: {why}"))
    }

    fn hops_left(&self, subject: &Subject) -> Result<u64, Refusal> {
        let (limit, made) = (u64::from(self.max_depth), subject.actors.len() as u64);
        match subject.hops_left.min(limit.saturating_sub(made)) {
            0 if made >= limit => Err(Reason::DepthExceeded.because(format_args!(
                "this would be agent hop {}, and --delegation-max-a2a-depth allows {limit}",
                made + 1
            ))),
            0 => Err(Reason::DepthExceeded.because("the subject's `del` allows no further hop")),
            hops => Ok(hops),
        }
    }
}

/// Checks that `subject` is the caller's to exchange now, and says when it stops being so.
fn admit(caller: &Caller, subject: &Subject, now: Timestamp) -> Result<Option<Timestamp>, Refusal> {
    let name = &caller.name;
    let validity = match &subject.proof {
        Proof::UserToken {
            issuer,
            audiences,
            default_audience,
            may_act,
            validity,
        } => {
            let expected = user_audience(caller, issuer, default_audience.as_deref())?;
            check_audience(audiences, expected).map_err(Refusal::of_subject)?;
            if let Some(other) = may_act.as_deref().filter(|&actor| actor != name.actor()) {
                return Err(Reason::InvalidSubject.because(format_args!(
                    "the user token's may_act.sub is {}, not {}",
                    Excerpt::from(other),
                    name.actor()
                )));
            }
            *validity
        }
        Proof::Delegation {
            addressee,
            validity,
        } if addressee == name => *validity,
        Proof::Delegation { addressee, .. } => {
            return Err(Reason::InvalidSubject.because(format_args!(
                "the delegation token is addressed to {addressee}, so {name} cannot exchange it"
            )));
        }
        Proof::Assertion => return check_may_assert(caller).map(|()| None),
    };
    check_in_date(validity, now).map_err(Refusal::of_subject)?;
    Ok(Some(validity.expires_at))
}

/// The audience that marks a token from `issuer` as issued for `caller`.
fn user_audience<'a>(
    caller: &'a Caller,
    issuer: &str,
    default: Option<&'a str>,
) -> Result<&'a str, Refusal> {
    let sign_in = caller.sign_in.as_ref().filter(|own| own.issuer == issuer);
    let audience = sign_in.map(|own| own.audience.as_str()).or(default);
    audience.ok_or_else(|| {
        Reason::InvalidSubject.because(format_args!(
            "no audience is known for {}'s users from {issuer}: set the agent's \
             externalAuth.oidc to exactly that issuer, or start the mint with --user-audience",
            caller.name
        ))
    })
}

fn check_may_assert(caller: &Caller) -> Result<(), Refusal> {
    if caller.asserts_users {
        return Ok(());
    }
    Err(Reason::AssertionNotAllowed.because(format_args!(
        "{} may not assert users (procura/assert-users): send the user's own token",
        caller.name
    )))
}

fn check_audience(audiences: &[String], expected: &str) -> Result<(), TokenError> {
    if audiences.iter().any(|audience| audience == expected) {
        return Ok(());
    }
    Err(TokenError::WrongAudience {
        found: audiences.join(", ").as_str().into(),
        expected: expected.into(),
    })
}

/// `exp` gets no leeway: a token minted from an expired one would be born expired.
pub(crate) fn check_in_date(validity: Validity, now: Timestamp) -> Result<(), TokenError> {
    let expires_at = validity.expires_at;
    if now >= expires_at {
        return Err(TokenError::Expired { expires_at, now });
    }
    validity.check(now, LEEWAY)
}
