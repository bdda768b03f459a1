//! The `procura` binary, built where the end-to-end tests can find it.

fn main() -> std::process::ExitCode {
    procura_cli::main()
}
