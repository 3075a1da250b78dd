//! The program `thorq-accounting`.

use std::process::ExitCode;

#[tokio::main]
async fn main() -> ExitCode {
    match thorq_accounting::run(clap::Parser::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("thorq-accounting: {}", thorq_accounting::in_one_line(&error));
            ExitCode::FAILURE
        }
    }
}
