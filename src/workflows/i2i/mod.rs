//! `eagle_wrf_i2i` copies records from a hub to a spoke. It is an extract on the hub and a load on the spoke, and
//! either side can start it.
//!
//! ```text
//! push   hub:   Push ── Exchange ──── RTR ───▶ spoke: Load
//! pull   spoke: Pull ── Exchange ──── RTR ───▶ hub:   Serve
//!                          ▲                            │
//!                          └── Answered ◀── TSR ── Answer
//! ```
//!
//! In a push, the hub moves its delta marks when the spoke's TSR arrives. In a pull, the `Pull` itself becomes the
//! load, and the spoke's copy of the marks moves in the commit of that load. `Answer` and `Answered` carry a TSR
//! through a folder or a queue. Over the web service, the `Exchange` polls for the TSR instead.
//!
//! Loads and extracts do not know of i2i. It extends them through the [hooks](super::hooks).

mod answer;
mod check;
mod exchange;
mod hub;
pub mod inc;
pub mod links;
mod peer;
mod spoke;

use std::path::PathBuf;

pub(crate) use answer::job_for_reply;
pub(super) use answer::{Answer, Answered};
pub(crate) use check::default_parameters;
pub(super) use check::{WORKFLOW, replacement_check};
pub(super) use exchange::Exchange;
pub(super) use hub::{Push, Serve, SpokeRun};
pub(super) use spoke::{FromHub, Pull};

use super::Context;
use super::delivery::Delivery;
use super::hooks::InputServer;
use crate::delivery::profiles::{Profiles, Sink};
use crate::platform::payloads::Payload;
use crate::queue::Fault;
use links::{Link, LinkName, Route};

// These parameters are not Eagle's. Only a hub and a spoke that both run this gateway send them to each other.
const MARKS: &str = "i2iMarks";
const ARCHIVE_DELIVERY: &str = "i2iArchiveDelivery";

impl InputServer for LinkName {
    fn folder(&self, profiles: &Profiles) -> anyhow::Result<Sink> {
        Link::read(&profiles.home, self)?.for_archives(profiles)
    }
}

async fn read_route(context: &Context, link: &LinkName) -> Result<Route, Fault> {
    let link = link.clone();
    context.with_profiles(move |profiles| Link::read(&profiles.home, &link)?.route(profiles)).await
}

/// Copies an archive into `folder`, if the link has one.
///
/// A file that has the name already stays. It is either from an earlier attempt, or not ours to replace.
async fn keep_copy(context: &Context, folder: Option<PathBuf>, name: &str, archive: &Payload) -> Result<(), Fault> {
    let Some(sink) = folder.map(Sink::folder) else { return Ok(()) };
    send_file(context, &sink, name, archive).await
}

async fn send_file(context: &Context, sink: &Sink, name: &str, payload: &Payload) -> Result<(), Fault> {
    Delivery { context, sink, payload, lease: None }.send(name).await.map(drop)
}
