//! Files as people and tools save them.

use std::fs;
use std::time::Duration;

use procura_manifests::{LoadError, Snapshot};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::{agent, assert_reported, load, name, secret};

const CLEAN: &str = "\
apiVersion: omnia.altairalabs.ai/v1alpha1
kind: AgentRuntime
metadata:
  name: a
spec:
  facades:
    - type: a2a
      port: 81
";
const JSON: &str = r#"{"apiVersion": "omnia.altairalabs.ai/v1alpha1", "kind": "AgentRuntime",
	"metadata": {"name": "a", "annotations": {"value": "\ud83d\ude00"}, "uid": null},
	"spec": {"facades": [{"type": "a2a", "port": 81}], "other": {"value": 1.5}}}"#;

fn read(file_name: &str, bytes: impl AsRef<[u8]>) -> Result<Snapshot, LoadError> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(file_name), bytes).unwrap();
    Snapshot::load(folder.path())
}

#[track_caller]
fn assert_reads_clean(file_name: &str, bytes: impl AsRef<[u8]>) {
    let snapshot = read(file_name, bytes).unwrap();
    let agents: Vec<_> = snapshot
        .agents()
        .map(|a| (a.name().as_str(), a.url()))
        .collect();
    assert_eq!(
        agents,
        [("default/a", Some("http://a.default.svc.cluster.local:81"))]
    );
    assert_eq!(snapshot.problems(), []);
}

#[test]
fn line_ends_marks_comments_and_empty_documents_change_nothing() {
    assert_reads_clean("a.yaml", CLEAN);
    assert_reads_clean("A.YML", CLEAN.replace('\n', "\r\n"));
    assert_reads_clean("a.yaml", format!("\u{feff}{CLEAN}"));
    assert_reads_clean(
        "a.yaml",
        format!("# é\n---\n---\n{CLEAN}...\n---\n# none\n---\nnull\n"),
    );
    assert_reads_clean(
        "a.yaml",
        format!("# 山田\n{}", CLEAN.replace('\n', " # note\n")),
    );
    let marked = format!("\u{feff}{CLEAN}");
    let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_reads_clean("a.yaml", utf16);
}

#[test]
fn anchors_and_merges_are_expanded() {
    let anchors = "x: {port: &port 81, base: &base {type: a2a, port: 1}}\n";
    let body = CLEAN
        .replace("type: a2a", "<<: *base")
        .replace("81", "*port");
    assert_reads_clean("a.yaml", format!("{anchors}{body}"));
}

fn documents(yaml: &str) -> Result<Vec<Value>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, yaml).unwrap();
    procura_manifests::read_yaml(file.path()).map_err(|error| error.to_string())
}

#[test]
fn tags_merges_and_aliases_have_their_usual_meaning() {
    for (yaml, read) in [
        (
            "[~, NULL, !!null '', 'null', !!str null, ! null, nulL]",
            json!([null, null, null, "null", "null", "null", "nulL"]),
        ),
        (
            "[!!binary aG k=, !!int 007, !local x]",
            json!(["hi", "007", "x"]),
        ),
        (
            "{<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 3}",
            json!({"a": "3", "b": "1", "c": "2"}),
        ),
        (
            "{<<: {<<: {a: 1, b: 1}, b: 2}}",
            json!({"a": "1", "b": "2"}),
        ),
        ("{!!merge <<: {a: 1}}", json!({"a": "1"})),
        ("[&k <<, {*k : {a: 1}}]", json!(["<<", {"a": "1"}])),
        ("{'<<': {a: 1}}", json!({"<<": {"a": "1"}})),
        ("[&a 1, *a, &a [2], *a]", json!(["1", "1", ["2"], ["2"]])),
    ] {
        assert_eq!(documents(yaml), Ok(vec![read]), "{yaml}");
    }
    for (yaml, cause) in [
        ("!!null x", "must be null"),
        ("!!binary /w==", "text in base64"),
        ("<<:\n- x\na: b", ":2: `<<` takes a map"),
        ("? [a,\n  b]\n: c", ":1: a key must be text"),
        ("{a: *b}", "at column 5"),
        ("{a: 1, 'a': 2}", "duplicate key `a`"),
        ("&a [*a]", "a value that contains it"),
        ("&a x\n---\n*a", "anchor"),
    ] {
        let error = documents(yaml).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn nesting_has_a_limit_that_aliases_do_not_get_around() {
    let within = |depth, inner| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    let aliased = |depth: usize| format!("[&a {}, {}]", within(32, "x"), within(depth - 33, "*a"));
    for (depth, is_read) in [(64, true), (65, false)] {
        assert_eq!(documents(&within(depth, "")).is_ok(), is_read);
        assert_eq!(documents(&aliased(depth)).is_ok(), is_read);
    }
}

#[test]
fn long_text_cannot_be_repeated_without_end() {
    for anchored in ["TEXT", "{? TEXT : 1}"] {
        let anchored = anchored.replace("TEXT", &"x".repeat(100_000));
        let repeated = |count| documents(&format!("[&a {anchored}{}]", ", *a".repeat(count)));
        assert!(repeated(50).is_ok());
        assert!(repeated(100).unwrap_err().contains("aliases copy"));
        let twice = format!("--- [&a {anchored}{}]\n", ", *a".repeat(50)).repeat(2);
        assert!(documents(&twice).unwrap_err().contains("aliases copy"));
    }
}

#[test]
fn json_and_lists_are_read() {
    assert_reads_clean("a.json", JSON);
    assert_reads_clean("a.yaml", JSON);
    assert_reads_clean("a.json", format!("\u{feff}{{\"kind\": \"Pod\"}}\r\n{JSON}"));
    assert_reads_clean("a.json", format!("[{JSON}]"));
    assert_reads_clean(
        "a.json",
        format!(r#"{{"items": [{JSON}], "kind": "List"}}"#),
    );
    let item = JSON.replace(r#""kind": "AgentRuntime","#, "");
    assert_reads_clean(
        "a.json",
        format!(r#"{{"kind": "AgentRuntimeList", "items": [{item}]}}"#),
    );
    let indented = CLEAN.replace('\n', "\n  ");
    assert_reads_clean(
        "a.yaml",
        format!("apiVersion: v1\nitems:\n- {indented}\nkind: List\n"),
    );
}

#[test]
fn a_fault_in_json_is_named_with_the_line_of_its_object() {
    let bad = JSON.replace("81", "0");
    for (text, line) in [
        (bad.clone(), 1),
        (format!("\u{feff}{{\"a\":\r\n\"é\"}}\r\n\r\n {bad}"), 4),
        (format!("[null,\n{{\n}},\n{bad}]"), 4),
        (
            format!("\n{{\"kind\": \"List\",\n\"items\": [{{}},\n{bad}]}}"),
            4,
        ),
    ] {
        let snapshot = read("a.json", text).unwrap();
        let source = &snapshot.problems()[0].source;
        assert!(source.ends_with(&format!("a.json:{line}")), "{source}");
    }
    let error = read("a.json", "[{},\n\n\"text\"]").unwrap_err().to_string();
    assert!(error.contains("a.json:3: expected a resource"), "{error}");
}

#[test]
fn other_kinds_groups_and_files_are_ignored() {
    let others = "---\nkind: ConfigMap\ndata: [1]\n---\nreplicas: .inf\n---\n\
                  apiVersion: app.terraform.io/v1\nkind: Workspace\nspec: 7\n";
    assert_reads_clean("a.yaml", format!("{CLEAN}{others}"));
    for file_name in ["notes.txt", ".draft.yaml", "a.yaml.bak"] {
        assert_eq!(read(file_name, CLEAN).unwrap().agents().count(), 0);
    }
}

#[test]
fn a_near_miss_of_kind_or_group_is_pointed_out() {
    for (right, wrong) in [
        ("AgentRuntime", "AGENTRUNTIME"),
        ("omnia.altairalabs.ai/", ""),
        ("AgentRuntime", "ＡｇｅｎｔＲｕｎｔｉｍｅ"),
        (".ai", ".io"),
        ("kind", "Kind"),
    ] {
        assert_reported(&load(&[CLEAN.replace(right, wrong)]), "it is ignored");
    }
    for other in ["AgentPolicy", "ToolRegistry"] {
        assert_eq!(load(&[CLEAN.replace("AgentRuntime", other)]).problems(), []);
    }
}

#[test]
fn unquoted_scalars_keep_their_spelling() {
    let digits = "0123456789".repeat(7);
    for text in [
        "12345", "007", "1e3", "1e999", "0x1F", "1.10", "1_000", "no", "True", &digits,
    ] {
        let manifest = format!(
            "# é\n{}",
            secret(text, &format!("stringData:\n  token: {text} # c"))
        );
        let snapshot = load(&[manifest]);
        assert_eq!(
            snapshot.secret_token("prod", text).unwrap().expose_secret(),
            text
        );
    }
    assert!(load(&[agent("007", "")]).agent(&name("prod/007")).is_some());
}

#[test]
fn any_yaml_file_can_be_read_with_its_spelling_and_nulls() {
    let read = documents("---\n---\nid: 007\nurl: null\n").unwrap();
    assert_eq!(read, [json!({"id": "007", "url": null})]);
}

#[test]
fn durations_have_several_spellings() {
    for (text, seconds) in [
        ("2m", 120),
        ("90s", 90),
        ("1m30s", 90),
        ("1.5m", 90),
        ("1h0m0s", 3600),
    ] {
        let spec = format!("a2aClients: [{{name: b, url: 'http://b', timeout: {text}}}]");
        let snapshot = load(&[agent("a", &spec)]);
        let client = &snapshot.agent(&name("prod/a")).unwrap().clients[0];
        assert_eq!(client.timeout, Some(Duration::from_secs(seconds)));
    }
}

#[test]
fn a_file_that_does_not_parse_is_named_with_its_line_and_never_quoted() {
    let cases: [(&str, &[u8]); 11] = [
        (
            "a.yaml",
            b"kind: Secret\nstringData:\n  token: hunter2: x\n",
        ),
        ("a.yaml", b"kind: Secret\nstringData:\n\ttoken: hunter2\n"),
        ("a.yaml", b"kind: Secret\nstringData:\n  token: *hunter2\n"),
        (
            "a.yaml",
            b"kind: Secret\nstringData:\n  token: !!binary hunter2\n",
        ),
        (
            "a.yaml",
            b"kind: Secret\nstringData:\n  token: \"hunter2\\q\"\n",
        ),
        (
            "a.yaml",
            b"stringData:\n  token: hunter2\n  token: hunter2\n",
        ),
        ("a.yaml", b"kind: Secret\n---\nhunter2\n"),
        (
            "a.yaml",
            b"kind: Secret\nstringData:\n  token: hunter2\xe9\n",
        ),
        ("a.json", b"{\"stringData\":\n{\"token\":\nhunter2}}"),
        (
            "a.json",
            b"{\"stringData\":\n{\"token\": \"hunter2\",\n\"token\": \"\"}}",
        ),
        ("a.json", b"{\"kind\": \"List\", \"items\":\n[\n\"hunter2\""),
    ];
    for (file_name, bytes) in cases {
        let error = read(file_name, bytes).unwrap_err().to_string();
        assert!(error.contains(&format!("{file_name}:3: ")), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn bombs_are_refused_and_many_documents_are_not() {
    let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        let items = format!("*a{}, ", level - 1).repeat(8);
        bomb += &format!("a{level}: &a{level} [{items}]\n");
    }
    assert!(read("a.yaml", bomb).is_err());
    for file_name in ["a.yaml", "a.json"] {
        assert!(read(file_name, "[".repeat(100_000)).is_err());
    }
    let agents: Vec<_> = (0..2000)
        .map(|number| agent(&format!("a{number}"), ""))
        .collect();
    assert_eq!(load(&agents).agents().count(), 2000);
}
