//! Puts a file somewhere, whole or not at all.

use std::io::Read;

use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use crate::queue::{Fault, Lease};
use crate::transport::{self, IfExists, Published, Transport};

/// Committed before the rename. From then on a retry only renames, and an upload that is gone means done.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    uploaded: Option<String>,
}

/// For a file that may be delivered again without harm, which saves a commit.
pub(super) async fn replace(mut transport: Box<dyn Transport>, name: String, content: String) -> Result<(), Fault> {
    let deliver = move || {
        let temporary = transport::upload(&mut *transport, &mut content.as_bytes())?;
        transport.publish(&temporary, &name, IfExists::Replace).inspect_err(|_| transport.discard(&temporary)).map(drop)
    };
    spawn_blocking(deliver).await?
}

/// Delivers once, and never over a file that exists.
pub(super) async fn under_name(
    lease: &Lease,
    transport: Box<dyn Transport>,
    name: String,
    content: impl Read + Send + 'static,
) -> Result<(), Fault> {
    let location = transport.location(&name);
    if once(lease, transport, [name].into_iter(), content).await? {
        return Ok(());
    }
    // Whoever watches the folder may be about to take the other file.
    Err(Fault::Transient(format!("{location} exists already, and is not overwritten")))
}

/// Delivers once, under the first of `names` that is free. False if none is.
pub(super) async fn once(
    lease: &Lease,
    mut transport: Box<dyn Transport>,
    names: impl Iterator<Item = String> + Send + 'static,
    mut content: impl Read + Send + 'static,
) -> Result<bool, Fault> {
    let progress: Progress = lease.progress()?;
    let temporary = match progress.uploaded {
        Some(temporary) => temporary,
        None => {
            let uploaded;
            (uploaded, transport) =
                spawn_blocking(move || (transport::upload(&mut *transport, &mut content), transport)).await?;
            let temporary = uploaded?;
            lease.save(&Progress { uploaded: Some(temporary.clone()) }).await?;
            temporary
        }
    };
    let publish = move || {
        for name in names {
            if transport.publish(&temporary, &name, IfExists::Keep)? != Published::NameTaken {
                return Ok(None);
            }
        }
        Ok::<_, Fault>(Some((transport, temporary)))
    };
    let Some((mut transport, temporary)) = spawn_blocking(publish).await?? else { return Ok(true) };
    lease.save(&Progress::default()).await?;
    spawn_blocking(move || transport.discard(&temporary)).await?;
    Ok(false)
}
