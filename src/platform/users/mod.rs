//! Who may sign in, and what each role may do.

mod first_admin;
mod sign_in;

use std::fmt;

use anyhow::{Context, ensure};
use argon2::Argon2;
use argon2::password_hash::PasswordHasher;
use chrono::{DateTime, Utc};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use sqlx::{PgExecutor, PgPool};

pub use first_admin::add_first_admin;
pub use sign_in::{Rejection, SignIn};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Role {
    /// Send loads and data messages, and see its own tasks
    Load,
    /// Also extract, distribute, start i2i and read the data service
    Submit,
    /// Only the i2i requests of its own SID, and their results
    Spoke,
    /// See all tasks, but no payload or result
    Read,
    /// Everything
    Admin,
}

impl Role {
    /// Whether this role may do all that `other` may.
    pub fn includes(self, other: Self) -> bool {
        self == other || self == Self::Admin || (self == Self::Submit && other == Self::Load)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub role: Role,
}

impl User {
    /// The user of a local command. It is an admin, because whoever can read the home can do everything anyway.
    pub fn at_the_command_line(login: &str) -> Self {
        Self { name: format!("command:{:.100}", login.replace(char::is_control, "")), role: Role::Admin }
    }

    pub fn sees_tasks_of(&self, owner: &str) -> bool {
        self.name == owner || self.role.includes(Role::Read)
    }
}

#[derive(Serialize, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub name: String,
    pub role: Role,
    pub created_at: DateTime<Utc>,
}

/// Adds a user. Returns false if the name is taken, unless `replace` is set.
pub async fn add(
    db: impl PgExecutor<'_>,
    name: &str,
    role: Role,
    password: &str,
    replace: bool,
) -> anyhow::Result<bool> {
    // Basic authentication ends the name at a colon. Also, the internal names for folders and commands contain one, so
    // no account can pose as them.
    let fits = (1..=200).contains(&name.len()) && !name.contains(|each: char| each == ':' || each.is_control());
    ensure!(fits && name.trim() == name, "a user name has 1 to 200 bytes, no colon and no control character");
    ensure!(!password.is_empty(), "the password is empty");
    let query = sqlx::query(
        "INSERT INTO users (name, role, password_hash) VALUES ($1, $2, $3)
         ON CONFLICT (name) DO UPDATE SET role = $2, password_hash = $3 WHERE $4",
    );
    let added = query.bind(name).bind(role).bind(hash(password)?).bind(replace).execute(db).await?;
    Ok(added.rows_affected() == 1)
}

pub async fn list(pool: &PgPool) -> sqlx::Result<Vec<Account>> {
    sqlx::query_as("SELECT name, role, created_at FROM users ORDER BY name").fetch_all(pool).await
}

pub async fn remove(pool: &PgPool, name: &str) -> sqlx::Result<bool> {
    Ok(sqlx::query("DELETE FROM users WHERE name = $1").bind(name).execute(pool).await?.rows_affected() == 1)
}

fn hash(password: &str) -> anyhow::Result<String> {
    Ok(Argon2::default().hash_password(password.as_bytes()).context("cannot hash the password")?.to_string())
}
