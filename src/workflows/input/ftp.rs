//! Fetches an input that waits on an FTP server, for `DeliveryMethod=FTP`.

use std::fs::File;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Input;
use crate::delivery::transport::Endpoint;
use crate::platform::arrivals::Found;
use crate::queue::{Fault, Lease};
use crate::workflows::hooks::InputServer;
use crate::workflows::{Context, Definitions};

const ENDPOINT: &str = "ftp";

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The size of the file on the server, and when that size was first seen.
    remote: Option<(u64, DateTime<Utc>)>,
}

impl Input {
    pub(super) async fn ftp_endpoint(&self, definitions: &Arc<Definitions>) -> Result<Endpoint, Fault> {
        let (server, folder) = (self.server.clone(), definitions.ftp_input_folder.clone());
        let sink = definitions.with_profiles(move |profiles| match server {
            Some(server) => server.folder(profiles),
            None => profiles.endpoint(ENDPOINT, Some(("location", &folder))),
        });
        Ok(sink.await?.endpoint)
    }
}

/// Downloads the file, and checks whether the copy is whole in the same way as for a staged file.
pub(super) async fn fetch(
    context: &Arc<Context>,
    lease: &Lease,
    server: &Endpoint,
    name: &str,
) -> Result<Found, Fault> {
    let (seen, now) = (lease.progress::<Progress>()?.remote, lease.task.now);
    let (arrivals, name) = (context.arrivals.clone(), name.to_owned());
    let mut connection = context.connections.to(server).await?;
    let fetching = connection.run(move |transport| {
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().join(name.rsplit('/').next().unwrap_or_default());
        if !transport.folder()?.download(&name, &mut File::create(&copy)?)? {
            return Ok((Found::Missing, None));
        }
        let size = copy.metadata()?.len();
        let since = seen.filter(|(earlier, _)| *earlier == size).map_or(now, |(_, since)| since);
        Ok((arrivals.take(&copy, Some((now - since).to_std().unwrap_or_default()))?, Some((size, since))))
    });
    let (found, remote) = fetching.await?;
    if remote != seen {
        lease.save(&Progress { remote }).await?;
    }
    Ok(found)
}

pub(super) async fn remove(context: &Context, server: &Endpoint, name: String) -> Result<(), Fault> {
    context.connections.to(server).await?.run(move |transport| transport.folder()?.remove(&name)).await
}
