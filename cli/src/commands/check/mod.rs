//! `procura check`.

mod mermaid;
mod report;
mod text;

use std::process::ExitCode;

use procura_manifests::LoadError;

use self::report::Report;
use crate::flags::source::SourceFlags;
use crate::terminal;

/// Show who may call whom, and what is wrong with the manifests
///
/// Exits with 1 if there are errors. Warnings alone leave the exit code at 0.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  procura check --manifests manifests/
  procura check --manifests manifests/ --json | jq .problems
  procura check --manifests manifests/ --mermaid > agents.mmd")]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceFlags,
    /// Print the report as JSON
    #[arg(long, env = "PROCURA_JSON")]
    json: bool,
    /// Print the calls as a Mermaid graph, and the problems on standard error
    #[arg(long, env = "PROCURA_MERMAID")]
    mermaid: bool,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        !(args.json && args.mermaid),
        "choose one of --json and --mermaid"
    );
    let snapshot = args.source.snapshot().await;
    let report = match snapshot {
        Ok(ref snapshot) if snapshot.resources().is_empty() => anyhow::bail!(
            "found no AgentRuntime, Workspace, ToolPolicy or Secret: is that the right --manifests or cluster?"
        ),
        Ok(ref snapshot) => Report::of(snapshot),
        // A file that does not parse is a finding, while one that is not there stops the check.
        Err(error) => match error.downcast_ref() {
            Some(LoadError::Syntax {
                path,
                line,
                message,
            }) if args.json => Report::of_bad_file(path, *line, message),
            Some(syntax @ LoadError::Syntax { .. }) => {
                terminal::eprintln(text::error(&syntax.to_string()));
                return Ok(ExitCode::FAILURE);
            }
            _ => return Err(error),
        },
    };

    if args.json {
        terminal::println(serde_json::to_string_pretty(&report)?)?;
    } else if args.mermaid {
        terminal::print(mermaid::graph(&report))?;
        report
            .problems
            .iter()
            .map(text::problem)
            .for_each(terminal::eprintln);
    } else {
        terminal::print(text::report(&report))?;
    }
    Ok(if report.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
