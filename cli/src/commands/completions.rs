//! `procura completions`.

use std::process::ExitCode;

use crate::terminal;

/// Print a completion script for your shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(procura completions bash)")]
pub(crate) struct Args {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: Args, mut interface: clap::Command) -> anyhow::Result<ExitCode> {
    // The generator panics if its writer fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut interface, "procura", &mut script);
    terminal::print(String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
