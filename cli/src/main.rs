//! The `procura` binary.

fn main() -> std::process::ExitCode {
    procura_cli::main()
}
