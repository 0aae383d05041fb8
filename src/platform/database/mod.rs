//! Connections to Postgres, and its schema.

mod deadline;
mod home_id;
mod private;
mod read_slots;
mod requirements;
mod url;

use std::time::Duration;

use anyhow::anyhow;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool};
use tokio::time::timeout;

pub use deadline::{TransactionMarker, watch_transactions, with_deadline, with_short_deadline};
pub use private::PrivatePostgres;
pub use read_slots::{ReadSlot, ReadSlots};
pub use requirements::Abilities;

use crate::platform::home::Home;

const SESSION: &str = include_str!("session.sql");
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
/// The deadline for checking a connection as it enters or leaves its pool. A connection that takes longer is replaced.
const CHECK_DEADLINE: Duration = Duration::from_secs(1);

/// A database that is migrated and belongs to the home.
pub struct Database {
    pub abilities: Abilities,
    options: PgConnectOptions,
    /// The private Postgres, which stops when this is dropped.
    private: Option<PrivatePostgres>,
}

impl Database {
    /// Without a `url`, this is the home's private Postgres, which is started if no other process runs it.
    pub async fn open(home: &Home, url: Option<&str>) -> anyhow::Result<Self> {
        let (options, private) = match url {
            Some(url) => (url::parse(url)?, None),
            None => {
                let private = PrivatePostgres::start(home.postgres()).await?;
                (private.connect_options(), Some(private))
            }
        };
        // PgBouncer refuses a client that sets extra_float_digits, and Postgres needs none since 12.
        let options = options.application_name("eaglegate").extra_float_digits(None).disable_statement_logging();
        let mut connection = options.connect().await.map_err(|error| {
            let (host, port, user) = (options.get_host(), options.get_port(), options.get_username());
            let (cause, remedy) = (cause(&error), url::remedy(&error));
            anyhow!("cannot connect to Postgres at {host}:{port} as {user} (setting database_url): {cause}{remedy}")
        })?;
        if private.is_none() {
            requirements::check_own_session(&mut connection, &options).await?;
        }
        let abilities = Abilities::check(&mut connection).await?;
        sqlx::migrate!().run(&mut connection).await.map_err(|error| anyhow!("cannot migrate the database: {error}"))?;
        home_id::check(&mut connection, home).await?;
        connection.close().await?;
        Ok(Self { abilities, options, private })
    }

    /// Lets other processes open the private Postgres too. Only a long-running process calls this, because the server
    /// stops with it.
    pub fn share(&self) {
        self.private.iter().for_each(PrivatePostgres::share);
    }

    /// Makes a pool for short statements. A wait of more than a few seconds for a connection counts as an outage.
    pub fn pool(&self, size: u32) -> PgPool {
        self.connect(size, SESSION.into())
    }

    /// Makes a pool for long reads. Postgres ends a read whose node has not taken its rows for three leases.
    pub fn reader_pool(&self, size: u32, lease: Duration) -> PgPool {
        let timeout_ms = (lease * 3).as_millis();
        let timeouts =
            format!("SET idle_in_transaction_session_timeout = {timeout_ms}; SET tcp_user_timeout = {timeout_ms}");
        self.connect(size, format!("{SESSION} {timeouts}"))
    }

    /// Makes a pool for transactions that take locks which other nodes need. Postgres ends such a transaction once it
    /// has been idle for a lease.
    pub fn leased_pool(&self, size: u32, lease: Duration) -> PgPool {
        self.connect(size, format!("{SESSION} SET idle_in_transaction_session_timeout = {}", lease.as_millis()))
    }

    fn connect(&self, size: u32, session: String) -> PgPool {
        PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            // A connection that worked a moment ago needs no round trip to prove it.
            .test_before_acquire(false)
            .before_acquire(|connection, used| {
                Box::pin(async move { Ok(used.idle_for < Duration::from_millis(100) || is_usable(connection).await) })
            })
            // The pool would wait for ever for the answer to an abandoned statement, and so lose one of its
            // connections. If no answer is due, this check costs no round trip.
            .after_release(|connection, _| {
                Box::pin(async { Ok(matches!(timeout(CHECK_DEADLINE, connection.flush()).await, Ok(Ok(())))) })
            })
            .after_connect(move |connection, _| {
                let session = sqlx::raw_sql(sqlx::AssertSqlSafe(session.clone()));
                Box::pin(async { session.execute(connection).await.map(drop) })
            })
            .connect_lazy_with(self.options.clone())
    }
}

/// Whether the connection answers and can write. After a failover, a read-only connection leads to the wrong server,
/// and a new one may reach the right one.
async fn is_usable(connection: &mut PgConnection) -> bool {
    let is_writable = sqlx::query_scalar("SELECT current_setting('transaction_read_only') = 'off'");
    with_deadline("use an idle connection", CHECK_DEADLINE, is_writable.fetch_one(connection)).await.unwrap_or(false)
}

/// Returns only the cause. sqlx repeats it in its own message, so the whole chain would say it twice.
fn cause(error: &sqlx::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

/// The SQLSTATE prefixes of connection failures, shutdowns by the operator, a read-only database, and a transaction
/// that was ended for being idle.
const OUTAGE_CODES: [&str; 4] = ["08", "57P", "25006", "25P03"];

/// Whether the database is unreachable or read-only, as opposed to refusing one statement.
pub fn is_outage(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Database(error) => {
            error.code().is_some_and(|code| OUTAGE_CODES.iter().any(|outage| code.starts_with(outage)))
        }
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
        _ => false,
    }
}
