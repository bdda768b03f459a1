//! A call that policy has yet to allow, and how it gets its delegation tokens.

use http::HeaderMap;
use procura_verify::{AgentName, TokenKind};
use procura_wire::policy::Operation;

use crate::{Caller, DelegationToken, MintClient, MintError, Subject};

/// A call as policy sees it, in any protocol.
pub struct Intent<'a> {
    /// Whom the call is for.
    pub caller: &'a Caller,
    /// What policy must allow.
    pub operations: &'a [Operation<'a>],
    /// Policy's `headers`.
    pub headers: &'a HeaderMap,
}

/// How one call gets its delegation tokens.
pub(crate) struct Delegation {
    pub(crate) mint: MintClient,
    pub(crate) caller: Caller,
    pub(crate) audience: AgentName,
    /// For a call with no key, the tokens that the target takes.
    pub(crate) keyless: Option<TokenKind>,
    /// Whether the target has a key too, for as long as either side has not changed over.
    pub(crate) has_key: bool,
    /// Whether the call may outlast its user's token.
    pub(crate) uses_grant: bool,
}

/// A token, with what was asked for it.
pub(crate) struct Exchanged {
    subject: Subject,
    keyless: Option<TokenKind>,
    pub(crate) token: DelegationToken,
}

impl Delegation {
    /// A token that needs no key if the mint gives one, and otherwise one for beside the key.
    pub(crate) async fn exchange(&self) -> Result<Exchanged, MintError> {
        match self.exchange_as(self.keyless).await {
            Err(MintError::Refused { .. }) if self.keyless.is_some() && self.has_key => {
                Box::pin(self.exchange_as(None)).await
            }
            outcome => outcome,
        }
    }

    pub(crate) async fn exchange_as(
        &self,
        keyless: Option<TokenKind>,
    ) -> Result<Exchanged, MintError> {
        let Self {
            mint,
            caller,
            audience,
            ..
        } = self;
        let (subject, token) = if self.uses_grant {
            Box::pin(caller.exchange_by_grant(mint, audience, keyless)).await?
        } else {
            let subject = caller.limit(caller.subject()?);
            let token = mint.token(&subject, audience, keyless).await?;
            (subject, token)
        };
        Ok(Exchanged {
            subject,
            keyless,
            token,
        })
    }

    /// Stops reusing a token that the target has refused.
    pub(crate) fn forget(&self, refused: &Exchanged) {
        let asked = (&self.audience, refused.keyless);
        self.mint.forget(&refused.subject, asked, &refused.token);
    }
}
