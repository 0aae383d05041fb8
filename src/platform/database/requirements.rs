//! Refuses a Postgres that would fail later, or silently break a promise.

use anyhow::ensure;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, PgConnection, Row};

const OLDEST_VERSION: i32 = 13;

/// Facts about the server that are checked only when the gateway serves, and not for other commands.
pub struct Abilities {
    version: i32,
    has_fsync: bool,
}

impl Abilities {
    pub(super) async fn check(connection: &mut PgConnection) -> anyhow::Result<Self> {
        let query = "SELECT current_setting('server_version_num')::int / 10000, current_setting('fsync') = 'on',
                            current_setting('server_encoding'), pg_is_in_recovery(),
                            current_setting('transaction_read_only') = 'on'";
        let (version, has_fsync, encoding, is_standby, is_read_only): (_, _, String, bool, bool) =
            sqlx::query_as(query).fetch_one(connection).await?;
        let abilities = Self { version, has_fsync };
        abilities.require_version(OLDEST_VERSION, "the gateway")?;
        ensure!(
            !is_standby,
            "this Postgres is a standby, which cannot be written to; name the primary in database_url"
        );
        ensure!(!is_read_only, "this database is read-only; turn its default_transaction_read_only off");
        ensure!(
            encoding == "UTF8",
            "the database has the encoding {encoding}, and the gateway needs UTF8. Make one with \
             `createdb --encoding UTF8 --template template0`, and move any data there with pg_dump and pg_restore"
        );
        Ok(abilities)
    }

    pub fn require_version(&self, oldest: i32, user: &str) -> anyhow::Result<()> {
        ensure!(self.version >= oldest, "{user} needs Postgres {oldest} or later, and this is {}", self.version);
        Ok(())
    }

    pub fn require_fsync(&self) -> anyhow::Result<()> {
        ensure!(
            self.has_fsync,
            "Postgres runs with fsync off, so a power cut could lose tasks that were acknowledged. Turn fsync on, \
             or set require_fsync = false if its storage is safe without it"
        );
        Ok(())
    }
}

/// Locks, settings, prepared statements and LISTEN all belong to a session, so each connection must have its own.
///
/// A pooler in transaction mode shows itself by giving our session to the next client, or by giving us another.
pub(super) async fn check_own_session(connection: &mut PgConnection, options: &PgConnectOptions) -> anyhow::Result<()> {
    let mut other = options.connect().await?;
    let (first, second) = (session(connection).await?, session(connection).await?);
    let is_own = first == second && session(&mut other).await? != second;
    other.close().await?;
    ensure!(
        is_own,
        "database_url leads to a pooler that shares sessions, such as PgBouncer in transaction mode. \
         Set its pool_mode to session, or name Postgres itself"
    );
    Ok(())
}

/// Returns the session's process id. It uses no prepared statement, which such a pooler would lose.
async fn session(connection: &mut PgConnection) -> sqlx::Result<i32> {
    sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(connection).await?.try_get(0)
}
