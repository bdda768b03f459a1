//! The `procura` command: flags, wiring and output.

mod commands;
mod flags;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "procura", version)]
enum Command {
    Demo(commands::demo::Args),
    Init(commands::init::Args),
    DevToken(commands::dev_token::Args),
    Mint(commands::mint::Args),
    Guard(commands::guard::Args),
    Verify(commands::verify::Args),
    Check(commands::check::Args),
    ClientKey(commands::client_key::Args),
    Keys(commands::keys::Args),
    Tools(commands::tools::Args),
    Call(commands::call::Args),
}

/// Runs the command that the process's arguments name.
#[tokio::main]
pub async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Demo(args) => commands::demo::run(args).await,
        Command::Init(args) => commands::init::run(args).await,
        Command::DevToken(args) => commands::dev_token::run(args).await,
        Command::Mint(args) => commands::mint::run(args).await,
        Command::Guard(args) => commands::guard::run(args).await,
        Command::Verify(args) => commands::verify::run(args).await,
        Command::Check(args) => commands::check::run(args).await,
        Command::ClientKey(args) => commands::client_key::run(args).await,
        Command::Keys(args) => commands::keys::run(args).await,
        Command::Tools(args) => commands::tools::run(args).await,
        Command::Call(args) => commands::call::run(args).await,
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
