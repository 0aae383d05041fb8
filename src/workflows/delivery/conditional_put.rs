//! Sends a file to a server that can refuse a PUT if the name is taken.

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::checksum::Checksum;
use super::{Delivery, Receipt, Target};
use crate::delivery::transport::{Connection, IfExists, MessageIds};
use crate::queue::{Fault, Lease};

/// What conditional PUTs have sent. One of them may have arrived although its answer did not.
#[derive(Default, Serialize, Deserialize)]
struct PutProgress {
    #[serde(default)]
    unconfirmed: Vec<Receipt>,
}

impl Delivery<'_> {
    /// Never overwrites. A file under the name counts as ours only if it has the bytes that an earlier attempt sent.
    pub(super) async fn by_conditional_put(
        &self,
        connection: &mut Connection,
        name: &str,
    ) -> Result<Option<Receipt>, Fault> {
        let location = self.sink.endpoint.location(name);
        let mut earlier = self.lease.map(Lease::progress::<PutProgress>).transpose()?.unwrap_or_default().unconfirmed;
        earlier.retain(|receipt| receipt.location == location);
        // Looking first saves a needless upload, and is the only guard on a store that ignores the condition.
        if !self.exists(connection, name).await? {
            // Encryption gives other bytes each time. So the hash is committed as soon as the last byte has been read.
            let (on_end, ended) = oneshot::channel::<Checksum>();
            let remember = async {
                let (Some(lease), Ok(sent)) = (self.lease, ended.await) else { return Ok(()) };
                let unconfirmed = earlier.iter().cloned().chain([sent.receipt(&location)]).collect();
                lease.save(&PutProgress { unconfirmed }).await
            };
            let target = Target::Final { if_exists: IfExists::Keep, ids: MessageIds::default(), on_end: Some(on_end) };
            let (receipt, remembered) = tokio::join!(self.upload(connection, name, target), remember);
            if let Some(receipt) = receipt? {
                return Ok(Some(receipt));
            }
            remembered?;
        }
        if earlier.is_empty() {
            return Ok(None);
        }
        let name = name.to_owned();
        let read_back = connection.run(move |transport| {
            let mut found = Checksum::default();
            Ok(transport.read_back(&name, &mut found)?.then_some(found))
        });
        match read_back.await? {
            Some(found) => Ok(earlier.into_iter().find(|sent| sent.sha256 == found.sha256())),
            None => Err(Fault::Permanent(format!(
                "{location} exists already, and may be from an attempt of ours that was not confirmed. The server does \
                 not let us read it, so ask the partner, or set if_exists to replace and retry"
            ))),
        }
    }
}
