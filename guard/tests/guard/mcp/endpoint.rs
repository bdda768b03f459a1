//! Where the server is served, and to whom.

use super::*;
use crate::support::Who;

#[tokio::test]
async fn only_single_messages_to_the_endpoint_pass() {
    let (tools, alice) = (Tools::behind(guard().rpc_path("/v2/tools")), user("alice"));
    let ping = rpc_body("ping", json!({}));
    for (line, body, status, cause) in [
        ("POST /mcp", format!("[{ping}]"), 400, "batch"),
        ("GET /mcp", String::new(), 405, "old HTTP+SSE"),
        ("GET /sse", String::new(), 400, "old HTTP+SSE"),
        (
            "POST /messages/?session_id=1",
            ping.clone(),
            400,
            "old HTTP+SSE",
        ),
        ("POST /mcp/other", ping.clone(), 404, ""),
        ("POST /", ping.clone(), 404, ""),
    ] {
        let answer = tools
            .refuses(request(&alice, line, body), status, cause)
            .await;
        assert_eq!(answer.json["jsonrpc"], "2.0");
    }
    for (line, heard) in [
        ("POST /mcp?sessionId=1", "POST /mcp"),
        ("POST /v2/tools", "POST /v2/tools"),
    ] {
        tools.ask(request(&alice, line, ping.clone())).await;
        assert_eq!(tools.server.last().line, heard);
    }
    assert!(guard().pass_path("/mcp").build().is_err());
    let open = Tools::behind(guard().public_path("/mcp/docs").public_path("/docs"));
    let docs = open.ask(Who::Nobody.request("POST /docs", "")).await;
    assert!(docs.is_success(), "{docs:?}");
    open.refuses(Who::Nobody.request("POST /mcp/docs", ping), 401, "")
        .await;
}

#[tokio::test]
async fn the_server_gets_its_own_path_with_the_public_prefix_or_without() {
    let tools = Tools::behind(guard().public_url("http://guard.test/shop".parse().unwrap()));
    let ping = |line| request(&user("alice"), line, rpc_body("ping", json!({})));
    for line in ["POST /shop/mcp", "POST /mcp"] {
        tools.ask(ping(line)).await.result();
        assert_eq!(tools.server.last().line, "POST /mcp");
    }
    tools.refuses(ping("POST /other/mcp"), 404, "").await;
}

#[tokio::test]
async fn a_401_leads_to_metadata_that_names_the_providers() {
    let tools = Tools::behind(guard());
    let refusal = tools
        .refuses(Who::Nobody.request("POST /mcp", ""), 401, "")
        .await;
    let path = "/.well-known/oauth-protected-resource/mcp";
    let challenge = format!(r#"Bearer resource_metadata="http://guard.test{path}""#);
    assert_eq!(refusal.headers["www-authenticate"], challenge);
    for path in [path, path.trim_end_matches("/mcp")] {
        let metadata = tools
            .refuses(Who::Nobody.request(&format!("GET {path}"), ""), 200, "")
            .await
            .json;
        assert_eq!(metadata["resource"], "http://guard.test/mcp");
        assert_eq!(
            metadata["authorization_servers"],
            json!(["https://provider.test"])
        );
    }
    let direct = Who::Direct("alice").request("POST /mcp", rpc_body("ping", json!({})));
    tools
        .ask(with_headers(
            direct,
            &[("content-type", "application/json")],
        ))
        .await
        .result();
}

#[tokio::test]
async fn a_page_of_another_origin_is_refused() {
    let from = |origin| {
        with_headers(
            rpc(&user("alice"), "ping", json!({})),
            &[("origin", origin)],
        )
    };
    let listing = Tools::behind(guard().cors_origin("https://app.test".parse().unwrap()));
    listing.ask(from("https://app.test")).await.result();
    for tools in [listing, Tools::behind(guard())] {
        // The second is what a page gets by pointing its own name at the server.
        for origin in ["https://other.test", "http://guard.test", "null"] {
            tools.refuses(from(origin), 403, "origin").await;
        }
    }
}
