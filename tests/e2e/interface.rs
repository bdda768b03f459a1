//! What every command shares: usage errors, help, completions and output.

use std::fs::File;
use std::process::Stdio;

use procura_tests::{procura, run};

#[tokio::test]
async fn a_usage_error_names_the_mistake() {
    for (arguments, cause) in [
        (&[][..], "Usage: procura"),
        (&["mnit"], "mint"),
        (&["demo", "--kepe"], "--keep"),
        (&["demo", "--log-level", "loud"], "--log-level"),
        (&["mint", "--listen", "8o8o"], "expected HOST:PORT"),
    ] {
        run(&mut procura(arguments)).await.assert_error(cause);
    }
}

#[tokio::test]
async fn help_names_a_variable_but_not_its_value() {
    let mut command = procura(["mint", "--help"]);
    let help = run(command.env("PROCURA_TLS_KEY", "hunter2"))
        .await
        .success();
    assert!(help.contains("PROCURA_TLS_KEY") && !help.contains("hunter2"));
}

#[tokio::test]
async fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(&mut procura(["completions", shell])).await.success();
        assert!(script.contains("workload-issuer"), "{shell}");
    }
}

async fn print_into(stdout: impl Into<Stdio>) -> (Option<i32>, String) {
    let mut command = procura(["completions", "bash"]);
    let child = command.stdout(stdout).stderr(Stdio::piped()).spawn();
    let output = child.unwrap().wait_with_output().await.unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    (output.status.code(), stderr)
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(print_into(writer).await, (Some(0), String::new()));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_an_error() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let (code, error) = print_into(full).await;
    assert_eq!(code, Some(2));
    assert!(error.contains("cannot write to standard output"), "{error}");
}
