//! The user that a new installation starts with.

use sqlx::PgPool;

use super::Role;
use crate::formats::eagleml::value::token;
use crate::platform::home::{self, Home};

/// Creates the user `admin` at the first start only, so that it does not come back once it has been removed.
pub async fn add_first_admin(home: &Home, pool: &PgPool) -> anyhow::Result<()> {
    let mut transaction = pool.begin().await?;
    let first = sqlx::query("UPDATE installation SET has_started = true WHERE NOT has_started");
    if first.execute(&mut *transaction).await?.rows_affected() == 1 {
        let given = std::env::var("EAGLEGATE_ADMIN_PASSWORD").ok().filter(|password| !password.is_empty());
        let password = given.clone().unwrap_or_else(|| token() + &token());
        if super::add(&mut *transaction, "admin", Role::Admin, &password, false).await? && given.is_none() {
            let file = home.config().join("admin-password");
            home::write_private(&file, format!("{password}\n").as_bytes())?;
            tracing::info!(password_file = %file.display(), "made the user admin");
        }
    }
    Ok(transaction.commit().await?)
}
