//! What workflows work with: the resources of this node, and the definitions that are in force.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sqlx::PgPool;
use tokio::sync::watch;

use super::alert;
use super::site::SiteWorkflows;
use super::streams::Streams;
use super::unreadable_endpoints::UnreadableEndpoints;
use crate::delivery::profiles::{Profiles, Sink};
use crate::delivery::transport::Connections;
use crate::formats::tables::Mappings;
use crate::platform::arrivals::Arrivals;
use crate::platform::calendar::{BusinessDay, Calendars};
use crate::platform::database::ReadSlots;
use crate::platform::home::{EXTRACT_FOLDER, Home, REPLY_FOLDER, confine};
use crate::queue::Fault;
use crate::records::Feeds;

/// The resources of this node, which last as long as the process.
pub struct Context {
    pub home: Home,
    pub arrivals: Arrivals,
    pub connections: Arc<Connections>,
    /// Where an input is put that does not come inside its message.
    pub staging_folder: PathBuf,
    /// The pool for extracts, which hold a connection for as long as they read.
    pub readers: PgPool,
    /// Whoever uses a connection of `readers` must hold one of these slots.
    pub read_slots: ReadSlots,
    /// How often a long transaction must show that it is alive.
    pub heartbeat: Duration,
    /// The URL of this node's admin listener.
    pub admin_url: String,
    pub unreadable_endpoints: UnreadableEndpoints,
    /// A reload sends other definitions through this channel. Read them with [`Self::definitions`].
    pub current_definitions: watch::Receiver<Arc<Definitions>>,
}

/// One snapshot of the settings and definitions that requests are checked against and that jobs run with.
///
/// It never changes. A request or a batch of the lane takes it once, and so never sees a mix of old and new.
pub struct Definitions {
    pub streams: Streams,
    pub feeds: Feeds,
    pub mappings: Mappings,
    pub profiles: Profiles,
    pub alerts: Vec<alert::Rule>,
    /// The URL at which people reach the console, for the links in alerts.
    pub console_url: Option<String>,
    pub calendars: Calendars,
    pub workflows: SiteWorkflows,
    /// The name of this environment.
    pub region: String,
    pub time_zone: chrono_tz::Tz,
    pub reuse_archive_names: bool,
    /// How long a task without an `expiryTimestamp` waits for its input to appear.
    pub archive_grace: Duration,
    /// The folder on the endpoint named `ftp` in which inputs wait.
    pub ftp_input_folder: String,
}

impl Context {
    /// The definitions that are in force now.
    pub fn definitions(&self) -> Arc<Definitions> {
        self.current_definitions.borrow().clone()
    }

    /// Calls [`Definitions::with_profiles`] on the definitions that are in force now.
    pub async fn with_profiles<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Profiles) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        self.definitions().with_profiles(read).await
    }

    /// The sink for a folder under `data/msgcenter` that a message has named.
    ///
    /// The folder is checked again, because a symbolic link may have appeared since the message was accepted.
    pub(super) fn folder_sink(&self, relative: &str) -> Result<Sink, Fault> {
        let base = self.home.message_center();
        // The operator may have turned a default folder into a link on purpose.
        let path = if [REPLY_FOLDER, EXTRACT_FOLDER].contains(&relative) {
            Ok(base.join(relative))
        } else {
            confine(&base, relative)
        };
        Ok(Sink::folder(path.map_err(|problem| Fault::Permanent(format!("cannot use {relative}: {problem}")))?))
    }
}

impl Definitions {
    /// The business day of a request that is accepted now, before any rule or parameter has moved it.
    pub fn today(&self) -> BusinessDay {
        BusinessDay::new(chrono::Utc::now(), self.time_zone, self.calendars.default.clone())
    }

    /// Runs `read` on a thread that may block, because profiles, keys and credentials are read from files.
    ///
    /// An error is permanent, because what is wrong with those files stays wrong until someone edits them.
    pub async fn with_profiles<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Profiles) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let definitions = self.clone();
        tokio::task::spawn_blocking(move || read(&definitions.profiles))
            .await?
            .map_err(|problem| Fault::Permanent(format!("{problem:#}")))
    }
}
