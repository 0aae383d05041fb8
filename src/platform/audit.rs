//! The audit trail, which records who changed or retried what.
//!
//! A command that works on the home's files has no database. It leaves a note in the home, which a gateway later adds
//! to the trail.

use std::fs;
use std::io;
use std::path::PathBuf;

use anyhow::Context;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{PgExecutor, PgPool};

use crate::formats::eagleml::value::token;
use crate::platform::database::with_short_deadline;
use crate::platform::home::{self, Home};

#[derive(Serialize, Deserialize, sqlx::FromRow)]
pub struct AuditEvent {
    pub at: DateTime<Utc>,
    #[sqlx(rename = "user_name")]
    pub user: String,
    pub action: String,
    pub subject: String,
}

/// `action` is a verb in the past, such as "paused" or "saved the credential".
pub async fn record(db: impl PgExecutor<'_>, user: &str, action: &str, subject: &str) -> sqlx::Result<()> {
    tracing::info!(user, subject, "{action}");
    let query = sqlx::query("INSERT INTO audit (user_name, action, subject) VALUES ($1, $2, $3)");
    with_short_deadline("write the audit trail", query.bind(user).bind(action).bind(subject).execute(db))
        .await
        .map(drop)
}

/// Returns the newest events before a time.
pub async fn page(db: impl PgExecutor<'_>, before: Option<DateTime<Utc>>, limit: i64) -> sqlx::Result<Vec<AuditEvent>> {
    let query = sqlx::query_as("SELECT * FROM audit WHERE at < coalesce($1, 'infinity') ORDER BY at DESC LIMIT $2");
    with_short_deadline("read the audit trail", query.bind(before).bind(limit).fetch_all(db)).await
}

pub async fn prune(db: impl PgExecutor<'_>, before: DateTime<Utc>) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM audit WHERE at < $1").bind(before).execute(db).await.map(drop)
}

pub fn leave_note(home: &Home, user: &str, action: &str, subject: &str) -> io::Result<()> {
    let event = AuditEvent { at: Utc::now(), user: user.into(), action: action.into(), subject: subject.into() };
    fs::create_dir_all(notes(home))?;
    home::write_private(&notes(home).join(token() + ".json"), &serde_json::to_vec(&event)?).map(drop)
}

/// Moves the notes into the trail. A note that cannot be read stays, and does not hold up the others.
pub async fn collect_notes(pool: &PgPool, home: &Home) -> anyhow::Result<()> {
    let paths = fs::read_dir(notes(home)).into_iter().flatten().flatten().map(|file| file.path());
    let mut outcome = Ok(());
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "json")) {
        let note = match fs::read(&path).and_then(|note| Ok(serde_json::from_slice(&note)?)) {
            // Another node has collected it first.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            note => note.with_context(|| format!("cannot read {}", path.display())),
        };
        match note {
            Ok(AuditEvent { at, user, action, subject }) => {
                let query = sqlx::query("INSERT INTO audit VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
                query.bind(at).bind(user).bind(action).bind(subject).execute(pool).await?;
                _ = fs::remove_file(path);
            }
            Err(problem) => outcome = Err(problem),
        }
    }
    outcome
}

fn notes(home: &Home) -> PathBuf {
    home.config().join("audit-notes")
}
