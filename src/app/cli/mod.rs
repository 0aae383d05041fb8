//! The command line.

mod access;
mod alerts;
mod audit;
mod check;
mod client;
mod download;
mod mapping;
mod reload;
mod secret_input;
mod secrets;
mod send;
mod serve;
mod status;
mod streams;
mod table;
mod tasks;
mod undo;
mod user;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::platform::home::Home;

/// A SOAP/EagleML message gateway
#[derive(Parser)]
#[command(version, after_help = "Example:\n  eaglegate serve --demo")]
struct Cli {
    /// The gateway's folder [default: /var/lib/eaglegate for root and for its owner, else the user's data folder]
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
    /// Write a first mapping for a CSV file or a workbook
    #[command(subcommand, after_help = "Example:\n  eaglegate mapping new positions_20260302.csv --name custodian")]
    Mapping(mapping::Mapping),
    /// Print a task's TSR
    #[command(after_help = "Example:\n  eaglegate status DAILY_LOAD_0001 --wait --json")]
    Status(status::Status),
    /// Print the file of an extract
    #[command(after_help = "Example:\n  eaglegate result POSITIONS_0102 > positions.csv")]
    Result(download::TaskFile),
    /// Print the file that a load was given
    #[command(after_help = "Example:\n  eaglegate input DAILY_LOAD_0001 > positions.zip")]
    Input(download::TaskFile),
    /// Print records, as they are or as they were
    #[command(after_help = "Example:\n  eaglegate records prices primaryassetid=000123AB4 asof=2026-03-03T06:00")]
    Records(download::Records),
    /// Print the versions of records, the oldest first, each with its task, file and sender
    #[command(after_help = "Example:\n  eaglegate versions prices primaryassetid=000123AB4 effectivedate=2026-03-02")]
    Versions(download::Records),
    /// List tasks, the latest first
    #[command(after_help = "Example:\n  eaglegate tasks --status failed --since 12h")]
    Tasks(tasks::Tasks),
    /// Send failed tasks back to the step that failed
    #[command(after_help = "Example:\n  eaglegate retry DAILY_LOAD_0001 --wait")]
    Retry(tasks::Retry),
    /// Put back what a load changed, added or removed
    #[command(after_help = "Example:\n  eaglegate undo DAILY_LOAD_0001 --dry-run")]
    Undo(undo::Undo),
    /// Stop unfinished tasks. They fail, and can be retried
    #[command(after_help = "Example:\n  eaglegate cancel DAILY_LOAD_0001")]
    Cancel(tasks::TaskIds),
    /// Show each stream's depth and oldest task
    #[command(after_help = "Example:\n  eaglegate streams --json")]
    Streams(streams::Streams),
    /// Hold a stream's tasks, on all nodes. It goes on accepting
    #[command(after_help = "Example:\n  eaglegate pause eaglegate_deliver")]
    Pause(streams::StreamName),
    /// Let a paused stream's tasks run
    #[command(after_help = "Example:\n  eaglegate resume eaglegate_deliver")]
    Resume(streams::StreamName),
    /// Make all nodes read the configuration again, without a restart
    #[command(after_help = "Example:\n  eaglegate reload")]
    Reload(reload::Reload),
    /// List what needs attention, and send a test alert
    #[command(subcommand, after_help = "Example:\n  eaglegate alerts test")]
    Alerts(alerts::Alerts),
    /// Show who changed or retried what, the latest first
    #[command(after_help = "Example:\n  eaglegate audit --json")]
    Audit(audit::Audit),
    /// Print the path of the home
    #[command(after_help = "Example:\n  eaglegate home")]
    Home,
    /// Report every problem in the settings, streams, feeds, workflows, schedules, profiles and keys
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
    /// Import, list and remove OpenPGP keys
    #[command(subcommand, after_help = "Example:\n  eaglegate key import acme.asc")]
    Key(secrets::Key),
    /// Trust the host key of an SFTP server
    #[command(after_help = "Example:\n  eaglegate trust sftp.acme.example:22 --fingerprint SHA256:…")]
    Trust(secrets::Trust),
    /// Print a shell's completions
    #[command(after_help = "Example:\n  eaglegate completions bash > /etc/bash_completion.d/eaglegate")]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("eaglegate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Runs a command. It returns false if the command worked but has a failure to report, such as a failed task.
fn run(Cli { home, command }: Cli) -> anyhow::Result<bool> {
    let home = Home::at(home)?;
    if let Command::Check(_) | Command::User(_) | Command::Credentials(_) | Command::Key(_) | Command::Trust(_) =
        command
    {
        access::require_readable(&home)?;
    }
    match command {
        Command::Serve(serve) => serve.run(home),
        Command::Send(send) => send.run(&home),
        Command::Mapping(mapping) => mapping.run(home),
        Command::Status(status) => status.run(&home),
        Command::Result(file) => file.print(&home, "result"),
        Command::Input(file) => file.print(&home, "input"),
        Command::Records(records) => records.print(&home),
        Command::Versions(records) => records.print_versions(&home),
        Command::Undo(undo) => undo.run(&home),
        Command::Tasks(tasks) => tasks.run(&home),
        Command::Retry(retry) => retry.run(&home),
        Command::Cancel(tasks) => tasks.cancel(&home),
        Command::Streams(streams) => streams.run(&home),
        Command::Pause(stream) => stream.pause_or_resume(&home, "pause"),
        Command::Resume(stream) => stream.pause_or_resume(&home, "resume"),
        Command::Reload(reload) => reload.run(&home),
        Command::Alerts(alerts) => alerts.run(&home),
        Command::Audit(audit) => audit.run(&home),
        Command::Home => {
            print(home.root().display());
            Ok(true)
        }
        Command::Check(check) => check.run(home),
        Command::User(user) => user.run(home),
        Command::Credentials(credentials) => credentials.run(home),
        Command::Key(key) => key.run(&home),
        Command::Trust(trust) => trust.run(&home),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "eaglegate", &mut script);
            print(String::from_utf8(script)?);
            Ok(true)
        }
    }
}

/// Prints a line. Unlike `println!`, this does not panic when the reader of a pipe has closed it.
fn print(text: impl std::fmt::Display) {
    _ = std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{text}\n"));
}
