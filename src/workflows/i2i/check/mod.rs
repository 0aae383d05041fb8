//! The parameters of i2i. [`start`] checks the RTR that starts a run, and [`other_side`] the RTRs that the hub and the
//! spoke then send each other.

mod choice;
mod other_side;
mod start;

pub(in crate::workflows) use other_side::replacement_check;
pub use start::{WORKFLOW, default_parameters};

use super::links::{Link, Side};
use crate::delivery::profiles::Profiles;
use crate::formats::eagleml::Code;
use crate::platform::definitions::suggestion;
use crate::platform::users::{Role, User};
use crate::workflows::request::{Denied, Request};

const SID: &str = "SpokeSID";
/// The LinkId with which a spoke has started its run. Unlike one in `LinkId`, it may be unknown to the hub.
const SPOKES_LINK_ID: &str = "i2iSpokeLinkId";

/// Runs `read`, which reads the `.inc` files. An error in them refuses the request.
async fn read_links<T: Send + 'static>(
    request: &mut Request<'_>,
    read: impl FnOnce(&Profiles) -> anyhow::Result<T> + Send + 'static,
) -> Option<T> {
    let read = request.definitions.with_profiles(read).await;
    read.map_err(|fault| request.parameters.refuse(Code::BadLink, format!("{fault}.").replace("?.", "?"))).ok()
}

/// Returns whether `stream` can send i2i messages, and refuses the request if it cannot.
fn check_delivery_stream(request: &mut Request<'_>, setting: &str, stream: &str) -> bool {
    let senders = request.definitions.streams.senders();
    if senders.clone().any(|name| name == stream) {
        return true;
    }
    let hint = suggestion(stream, senders);
    let text = format!("{setting} \"{stream:.200}\" is not a stream with the handler send.{hint}");
    request.parameters.refuse(Code::UnknownStream, text);
    false
}

fn require_link(sender: &User, link: &Link) -> Result<(), Denied> {
    if sender.role == Role::Admin || link.name.side == Side::Hub && link.is_open_to(&sender.name) {
        return Ok(());
    }
    let (user, sid) = (&sender.name, link.name.sid.as_deref().unwrap_or_default());
    Err(Denied::Forbidden(format!(
        "{user} may not use SpokeSID {sid}; w_i2i_spoke_user in its block of i2i_spokes_map.inc says who may"
    )))
}
