//! `DeliveryMethod=FTP`: an input that waits on the endpoint named `ftp`, or on the FTP server of an i2i link.

use std::fs::File;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Context;
use super::staging::Input;
use crate::delivery::transport::Endpoint;
use crate::platform::arrivals::Found;
use crate::queue::{Fault, Lease};
use crate::workflows::i2i::links::Link;

const ENDPOINT: &str = "ftp";

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The size of the file, and since when it has had it.
    remote: Option<(u64, DateTime<Utc>)>,
}

impl Input {
    pub async fn server(&self, context: &Arc<Context>) -> Result<Endpoint, Fault> {
        let (link, folder) = (self.link.clone(), context.staging.ftp_folder.clone());
        let sink = context.configured(move |profiles| match link {
            Some(name) => Link::read(&profiles.home, &name)?.for_archives(profiles),
            None => profiles.endpoint(ENDPOINT, Some(("location", &folder))),
        });
        Ok(sink.await?.endpoint)
    }
}

/// Downloads the file, and judges the copy as it would a staged one.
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
