//! Adds, lists and removes users. These commands use the database directly, so they work while no gateway runs, and
//! when every password is lost.

use anyhow::ensure;

use super::audit::note;
use super::{access, secret_input};
use crate::app::Configuration;
use crate::platform::database::Database;
use crate::platform::home::Home;
use crate::platform::users::{self, Role};

#[derive(clap::Subcommand)]
pub(super) enum User {
    /// Add a user
    #[command(after_help = "Example:\n  eaglegate user add feeder --role load --password-stdin < password.txt")]
    Add {
        name: String,
        /// What it may do
        #[arg(long)]
        role: Role,
        /// Read the password from the first line of standard input. A terminal asks twice, and does not show it
        #[arg(long, required = true)]
        password_stdin: bool,
        /// If the user exists, change its role and password
        #[arg(long)]
        replace: bool,
    },
    /// List the users and their roles
    #[command(after_help = "Example:\n  eaglegate user list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a user. Its tasks stay
    #[command(after_help = "Example:\n  eaglegate user remove feeder")]
    Remove { name: String },
}

impl User {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self, home: Home) -> anyhow::Result<bool> {
        if !matches!(self, Self::Add { .. }) {
            access::require_existing(&home)?;
        }
        let Configuration { home, settings, .. } = Configuration::load(home, &[])?;
        access::prepare(&home)?;
        let database = Database::open(&home, settings.database_url.as_deref()).await?;
        let pool = database.pool(1);
        match self {
            Self::Add { name, role, replace, .. } => {
                let added = users::add(&pool, &name, role, &secret_input::new_password()?, replace).await?;
                ensure!(added, "the user {name} exists. Give --replace to change its role and password");
                note(&home, if replace { "set the user" } else { "added the user" }, &format!("{name} ({role})"))?;
                super::print(format_args!("{name} has the role {role}."));
            }
            Self::List { json: true } => super::print(serde_json::to_string_pretty(&users::list(&pool).await?)?),
            Self::List { json: false } => {
                users::list(&pool)
                    .await?
                    .iter()
                    .for_each(|user| super::print(format_args!("{:8}{}", user.role, user.name)));
            }
            Self::Remove { name } => {
                ensure!(
                    users::remove(&pool, &name).await?,
                    "there is no user {name}; `eaglegate user list` shows them"
                );
                note(&home, "removed the user", &name)?;
                super::print(format_args!("Removed {name}."));
            }
        }
        pool.close().await;
        Ok(true)
    }
}
