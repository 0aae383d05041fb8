//! Runs the gateway, and the sample load of `--demo`.

use std::io::{self, Cursor};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::anyhow;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::client::{Client, ConnectionArgs};
use crate::app::local::Address;
use crate::app::settings::Settings;
use crate::app::{self, Configuration};
use crate::platform::home::Home;
use crate::platform::logging::{self, Levels};

const DEMO_RECORDS: &str = include_str!("../../../examples/records.xml");

#[derive(clap::Args)]
pub(super) struct Serve {
    /// The address for clients [default: 127.0.0.1:20421]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// The address for operators [default: 127.0.0.1:20422]
    #[arg(long, value_name = "IP:PORT")]
    admin_listen: Option<SocketAddr>,
    /// Also send a sample load, and print its ACK and TSR
    #[arg(long)]
    demo: bool,
}

impl Serve {
    pub fn run(self, home: Home) -> anyhow::Result<bool> {
        let flags = [("listen", self.listen), ("admin_listen", self.admin_listen)];
        let flags = flags.map(|(key, address)| (key, address.map(|address| address.to_string()))).to_vec();
        let configuration = Configuration::load(home.clone(), &flags)?;
        logging::start(&home, log_levels(&configuration)?, configuration.settings.log_format)?;

        // With the usual 1,024 open files, a crowd of slow clients would leave none for Postgres and for payloads.
        let (_, max_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, max_files, max_files)?;

        let runtime = tokio::runtime::Runtime::new()?;
        let served = runtime.block_on(app::serve(configuration, flags, || {
            if self.demo {
                std::thread::spawn(move || demo(&home).map_err(|error| tracing::error!("the demo failed: {error:#}")));
            }
        }));
        // Blocking threads need not finish, because their tasks have been handed back to the queue.
        runtime.shutdown_timeout(Duration::from_millis(100));
        served.map(|()| true).map_err(with_remedy)
    }
}

fn with_remedy(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(io::ErrorKind::AddrInUse) => {
            anyhow!("{error:#}. Stop what listens there, or give another address: --listen and --admin-listen set ours")
        }
        _ => error,
    }
}

/// Starts from the producer's `logging.level`. The setting `log` overrides it, if the operator has set it.
fn log_levels(Configuration { settings, producer, .. }: &Configuration) -> anyhow::Result<Levels> {
    let mut levels = producer.as_ref().map(|producer| producer.log_levels().clone()).unwrap_or_default();
    if settings.log != Settings::default().log {
        levels.apply(&settings.log)?;
    }
    Ok(levels)
}

fn demo(home: &Home) -> anyhow::Result<()> {
    let client = Client::connect(home, &ConnectionArgs::default())?;
    let acknowledgement =
        client.submit("records.xml", super::send::load_request("records.xml", &[], Cursor::new(DEMO_RECORDS)))?;
    let status = super::status::await_end(&client, &acknowledgement.task().correlation_id)?;
    for (title, reply) in [("ACK", acknowledgement), ("TSR", status)] {
        super::print(format_args!("\nThe sample load's {title}:"));
        super::status::show(&reply, false)?;
    }
    let password_file = home.config().join("admin-password");
    if let Some(address) = Address::find(home) {
        super::print(format_args!("\nThe console is at {}/", address.admin_url));
    }
    if password_file.exists() {
        super::print(format_args!("Sign in as admin, with the password in {}", password_file.display()));
    }
    super::print("The gateway goes on serving. Ctrl-C stops it.");
    Ok(())
}
