//! Connections to Postgres, and its schema.

mod pairing;
mod private;

use std::time::Duration;

use anyhow::anyhow;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgPool};

pub use private::PrivatePostgres;

use crate::home::Home;

const SESSION: &str = include_str!("session.sql");
const PATIENCE: Duration = Duration::from_secs(5);

/// A database that is migrated and belongs to the home.
pub struct Database {
    options: PgConnectOptions,
    /// Stops when this is dropped.
    private: Option<PrivatePostgres>,
}

impl Database {
    /// Without a `url`, this is the home's private Postgres, which is started if no other process runs it.
    pub async fn open(home: &Home, url: Option<&str>) -> anyhow::Result<Self> {
        let (options, private) = match url {
            Some(url) => (parse_url(url)?, None),
            None => {
                let private = PrivatePostgres::start(home.postgres()).await?;
                (private.connect_options(), Some(private))
            }
        };
        let options = options.application_name("eaglegate").disable_statement_logging();
        let mut connection = options.connect().await.map_err(|error| {
            let (host, port, user) = (options.get_host(), options.get_port(), options.get_username());
            anyhow!("cannot connect to Postgres at {host}:{port} as {user} (setting database_url): {}", cause(&error))
        })?;
        sqlx::migrate!().run(&mut connection).await.map_err(|error| anyhow!("cannot migrate the database: {error}"))?;
        pairing::check(&mut connection, home).await?;
        connection.close().await?;
        Ok(Self { options, private })
    }

    /// For a process that stays: others may now open the private Postgres too.
    pub fn share(&self) {
        self.private.iter().for_each(PrivatePostgres::share);
    }

    /// For short statements: a wait of more than a few seconds for a connection is an outage.
    pub fn pool(&self, size: u32) -> PgPool {
        self.patient_pool(size, PATIENCE)
    }

    pub fn patient_pool(&self, size: u32, patience: Duration) -> PgPool {
        self.connect(size, patience, SESSION.into())
    }

    /// For those who take locks that other nodes need. A transaction that is idle for a lease is ended.
    pub fn leased_pool(&self, size: u32, lease: Duration) -> PgPool {
        self.connect(
            size,
            PATIENCE,
            format!("{SESSION} SET idle_in_transaction_session_timeout = {}", lease.as_millis()),
        )
    }

    fn connect(&self, size: u32, patience: Duration, session: String) -> PgPool {
        PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(patience)
            // A connection that worked a moment ago needs no round trip to prove it.
            .test_before_acquire(false)
            .before_acquire(|connection, used| {
                Box::pin(
                    async move { Ok(used.idle_for < Duration::from_millis(100) || connection.ping().await.is_ok()) },
                )
            })
            .after_connect(move |connection, _| {
                let session = sqlx::raw_sql(sqlx::AssertSqlSafe(session.clone()));
                Box::pin(async { session.execute(connection).await.map(drop) })
            })
            .connect_lazy_with(self.options.clone())
    }
}

fn parse_url(url: &str) -> anyhow::Result<PgConnectOptions> {
    let form = "postgres://user:password@host/database";
    url.parse().map_err(|error| anyhow!("DATABASE_URL is not a Postgres URL such as {form}: {}", cause(&error)))
}

/// sqlx repeats the cause in its own message, so a chain of both would say it twice.
fn cause(error: &sqlx::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

/// Whether the database itself is away, rather than unhappy with one statement.
pub fn is_outage(error: &sqlx::Error) -> bool {
    match error {
        // The classes of connection failures, and of shutdowns by the operator.
        sqlx::Error::Database(error) => {
            error.code().is_some_and(|code| code.starts_with("08") || code.starts_with("57P"))
        }
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
        _ => false,
    }
}
