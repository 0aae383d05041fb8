//! Ties a database to one home by a shared id. The database refers to payload files in that home, so with another home,
//! tasks would lose their input.

use std::fs;

use anyhow::bail;
use sqlx::{Connection, PgConnection};

use crate::platform::home::{self, Home};

pub(super) async fn check(connection: &mut PgConnection, home: &Home) -> anyhow::Result<()> {
    let (id_file, new_id_file) = (home.config().join("home-id"), home.config().join("home-id.new"));
    let mut transaction = connection.begin().await?;
    sqlx::query("LOCK TABLE installation IN EXCLUSIVE MODE").execute(&mut *transaction).await?;
    let stored: Option<String> =
        sqlx::query_scalar("SELECT home_id FROM installation").fetch_optional(&mut *transaction).await?;
    // The id's file gets its final name only once the database has the id, so a first start can be killed at any point.
    let ours = fs::read_to_string(&new_id_file).ok().filter(|_| !id_file.exists());
    match (stored, ours.or_else(|| fs::read_to_string(&id_file).ok())) {
        (Some(stored), Some(ours)) if stored == ours.trim() => {}
        (None, _) if !id_file.exists() => {
            let id = format!("{:032x}", rand::random::<u128>());
            home::write_private(&new_id_file, id.as_bytes())?;
            sqlx::query("INSERT INTO installation (home_id) VALUES ($1)").bind(id).execute(&mut *transaction).await?;
        }
        (None, _) => bail!(
            "the home {} belongs to another database, and this one is new. Check DATABASE_URL, or delete {} to start afresh",
            home.root().display(),
            id_file.display()
        ),
        (Some(_), _) => bail!(
            "this database belongs to another home than {}. All nodes of a database must share one home; check --home and DATABASE_URL",
            home.root().display()
        ),
    }
    transaction.commit().await?;
    match fs::rename(new_id_file, &id_file) {
        Err(error) if !id_file.exists() => Err(error.into()),
        _ => Ok(()),
    }
}
