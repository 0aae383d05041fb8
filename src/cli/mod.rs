//! The command line.

mod check;
mod client;
mod secrets;
mod send;
mod serve;
mod status;
mod user;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::home::Home;

/// A SOAP/EagleML message gateway
#[derive(Parser)]
#[command(version, after_help = "Example:\n  eaglegate serve --demo")]
struct Cli {
    /// The gateway's folder [default: the user's data folder, or /var/lib/eaglegate for root]
    #[arg(long, global = true, env = "EAGLEGATE_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    #[command(after_help = "Example:\n  eaglegate serve --home /srv/eaglegate --listen 127.0.0.1:20421")]
    Serve(serve::Serve),
    /// Submit a control message, a data file or an archive
    #[command(after_help = "Example:\n  eaglegate send positions.zip --wait")]
    Send(send::Send),
    /// Print a task's TSR
    #[command(after_help = "Example:\n  eaglegate status DAILY_LOAD_0001 --wait --json")]
    Status(status::Status),
    /// Report every problem in the settings, streams, feeds, profiles and keys
    #[command(after_help = "Example:\n  eaglegate check --home /srv/eaglegate")]
    Check(check::Check),
    /// Add, list and remove users
    #[command(
        subcommand,
        after_help = "Example:\n  eaglegate user add feeder --role load --password-stdin < password.txt"
    )]
    User(user::User),
    /// Save, list and re-key stored credentials
    #[command(subcommand, after_help = "Example:\n  eaglegate credentials set partners/acme < acme.json")]
    Credentials(secrets::Credentials),
    /// Import and list OpenPGP keys
    #[command(subcommand, after_help = "Example:\n  eaglegate key import acme.asc")]
    Key(secrets::Key),
    /// Trust the host key of an SFTP server
    #[command(after_help = "Example:\n  eaglegate trust sftp.acme.example:22")]
    Trust(secrets::Trust),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let succeeded = Home::at(cli.home).map_err(anyhow::Error::from).and_then(|home| match cli.command {
        Command::Serve(serve) => serve.run(home),
        Command::Send(send) => send.run(&home),
        Command::Status(status) => status.run(&home),
        Command::Check(check) => check.run(home),
        Command::User(user) => user.run(home),
        Command::Credentials(credentials) => credentials.run(home),
        Command::Key(key) => key.run(&home),
        Command::Trust(trust) => trust.run(&home),
    });
    match succeeded {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("eaglegate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Unlike `println!`, this does not panic when the reader of a pipe has had enough.
fn print(text: impl std::fmt::Display) {
    _ = std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{text}\n"));
}
