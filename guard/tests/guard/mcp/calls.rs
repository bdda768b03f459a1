//! Limits and policy on calls and lists.

use procura_guard::StartsNoWork;

use super::*;
use crate::forwarding::policies;

/// Alice may not `erase`, and nobody may pass an amount over 1000.
fn with_policy() -> Tools {
    let cel = "tool.name == 'erase' && identity.endUser != 'bob' || has(body.amount) && body.amount > 1000";
    Tools::behind(guard().pass_method("own/method").policies(policies(json!({
        "selector": {"registry": "mcp-inbound"},
        "rules": [{"name": "no", "deny": {"cel": cel, "message": "the rule denies"}}],
        "headerInjection": [{"header": "X-Key", "value": "key"}],
    }))))
}

#[tokio::test]
async fn a_denied_tool_fails_with_a_reason_that_the_model_can_read() {
    let (tools, limited) = (with_policy(), limited_to("refund"));
    let refund = |who: &TestToken, amount: u32| {
        call(who, "refund", json!({"arguments": {"amount": amount}}))
    };
    tools.ask(refund(&limited, 100)).await.result();
    for (who, cause) in [(&limited, "at most 100"), (&user("bob"), "the rule denies")] {
        for (request, kind) in [
            (refund(who, 5000), Value::Null),
            (modern(refund(who, 5000)), json!("complete")),
        ] {
            let answer = tools.refuses(request, 200, cause).await;
            let result = answer.result();
            assert_eq!(
                (&result["isError"], &result["resultType"]),
                (&json!(true), &kind)
            );
        }
    }
    for method in ["resources/read", "own/method"] {
        let asked = |who: &TestToken| rpc(who, method, json!({"uri": "a"}));
        tools.ask(asked(&user("bob"))).await.result();
        let answer = tools.refuses(asked(&limited), 200, "do not allow").await;
        assert_eq!(answer.json["error"]["data"]["reason"], "limit_exceeded");
    }
    tools
        .refuses(
            rpc(&user("bob"), "other/method", json!({})),
            200,
            "--pass-method",
        )
        .await;
}

#[tokio::test]
async fn a_list_leaves_out_what_its_caller_cannot_call_and_is_for_no_shared_cache() {
    let tools = with_policy();
    let listed = |names: &[&str]| Value::from_iter(names.iter().map(|name| json!({"name": name})));
    let all = ["erase", "lookup", "refund"];
    let page =
        json!({"tools": listed(&all), "nextCursor": "2", "cacheScope": "public", "ttlMs": 9});
    for (who, names) in [
        (user("bob"), &all[..]),
        (itself(), &all),
        (user("alice"), &all[1..]),
        (limited_to("refund"), &all[2..]),
        (limited_to("on the next page"), &[]),
    ] {
        for events in [Value::Null, json!([])] {
            let answer = tools
                .ask(rpc(
                    &who,
                    "tools/list",
                    json!({"result": page, "events": events}),
                ))
                .await;
            let due = json!({"tools": listed(names), "nextCursor": "2", "cacheScope": "private", "ttlMs": 9});
            assert_eq!(answer.result(), &due);
        }
    }
}

#[tokio::test]
async fn an_agent_by_itself_may_set_up_but_reaches_data_only_if_that_is_allowed() {
    let tools = with_policy();
    tools.open_session(&itself()).await;
    assert_eq!(tools.server.last().headers["x-key"], "key");
    tools
        .refuses(call(&itself(), "a", json!({})), 200, "allowNoUser")
        .await;
    let open = Tools::behind(guard_of(Protocol::Mcp, |it| it.allow_no_user = true));
    open.ask(call(&itself(), "a", json!({}))).await.result();
}

#[tokio::test]
async fn only_a_call_that_reaches_data_starts_work() {
    let (guard, alice) = (guard().build().unwrap(), user("alice"));
    for (request, starts_work) in [
        (call(&alice, "a", json!({})), true),
        (rpc(&alice, "tools/list", json!({})), false),
    ] {
        let head = guard.decide(request).await.unwrap();
        assert_eq!(head.extensions.get::<StartsNoWork>().is_none(), starts_work);
    }
}

#[tokio::test]
async fn a_party_whose_records_fill_its_share_opens_no_session_and_calls_no_tool() {
    let (tools, alice) = (Tools::behind(guard().max_stored(1)), user("alice"));
    let session = tools.open_session(&alice).await;
    let may_add_records =
        |who: &TestToken| [rpc(who, "initialize", json!({})), call(who, "a", json!({}))];
    for request in may_add_records(&alice) {
        tools.refuses(request, 429, "its share of the store").await;
    }
    let list = on(&session, rpc(&alice, "tools/list", json!({})));
    tools.ask(list).await.result();
    for request in may_add_records(&user("bob")).into_iter().rev() {
        tools.ask(request).await.result();
    }
}
