//! The parameters of i2i: of the RTR that starts a run, and of the messages that the two sides then send each other.

mod choice;
mod other_side;
mod start;

use super::draft::Draft;
use crate::delivery::profiles::Profiles;
use crate::formats::eagleml::Code;
use crate::platform::definitions::suggestion;

pub(super) use other_side::WayBack;

pub(super) const WORKFLOW: &str = "eagle_wrf_i2i";
pub(super) const SID: &str = "SpokeSID";
/// The LinkId by which a spoke has started its run. Unlike `LinkId`, the hub need not know it.
const SPOKES_LINK_ID: &str = "i2iSpokeLinkId";

impl Draft<'_> {
    /// Reads the `.inc` files. What is wrong with them refuses the message.
    async fn linked<T: Send + 'static>(
        &mut self,
        read: impl FnOnce(&Profiles) -> anyhow::Result<T> + Send + 'static,
    ) -> Option<T> {
        let read = self.gateway.context.configured(read).await;
        read.map_err(|fault| self.parameters.refuse(Code::BadLink, format!("{fault}.").replace("?.", "?"))).ok()
    }

    fn check_delivery_stream(&mut self, setting: &str, stream: &str) -> Option<()> {
        let senders = self.gateway.streams.senders();
        if senders.clone().any(|name| name == stream) {
            return Some(());
        }
        let hint = suggestion(stream, senders);
        self.parameters.refuse(
            Code::UnknownStream,
            format!("{setting} \"{stream:.200}\" is not a stream with the handler send.{hint}"),
        );
        None
    }
}
