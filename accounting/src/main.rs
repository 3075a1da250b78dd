//! The program `thorq-accounting`.

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    thorq_accounting::run(clap::Parser::parse()).await
}
