//! `eagle_wrf_i2i`: an extract on the hub and a load on a spoke, started by either.
//!
//! ```text
//! push   hub:   Push ── Exchange ──── RTR ───▶ spoke: Load    the hub's marks move with the TSR
//! pull   spoke: Pull ── Exchange ──── RTR ───▶ hub:   Serve   the Pull then is the load, and its marks move with it
//!                          ▲                            │
//!                          └── Answered ◀── TSR ── Answer     over the web service, the Exchange polls instead
//! ```

mod answer;
mod exchange;
mod hub;
pub mod inc;
pub mod links;
mod post;
mod spoke;

use std::path::PathBuf;
use std::sync::Arc;

pub use answer::{Answer, Answered};
pub use exchange::Exchange;
pub use hub::{Push, Serve};
pub use spoke::{FromHub, Pull};

use super::Context;
use super::delivery::Delivery;
use crate::delivery::profiles::Sink;
use crate::platform::payloads::Payload;
use crate::queue::Fault;
use crate::workflows::i2i::links::{Link, LinkName, Route};

/// The parameters that only our two sides send each other.
pub const MARKS: &str = "i2iMarks";
pub const HANDOVER: &str = "i2iArchiveDelivery";

impl Context {
    pub(super) async fn route(self: &Arc<Self>, link: &LinkName) -> Result<Route, Fault> {
        let link = link.clone();
        self.configured(move |profiles| Link::read(&profiles.home, &link)?.route(profiles)).await
    }

    /// A file of that name is from an earlier attempt, or not ours to replace.
    pub(super) async fn keep_copy(&self, folder: Option<PathBuf>, name: &str, archive: &Payload) -> Result<(), Fault> {
        let Some(sink) = folder.map(Sink::folder) else { return Ok(()) };
        self.send_file(&sink, name, archive).await
    }

    async fn send_file(&self, sink: &Sink, name: &str, payload: &Payload) -> Result<(), Fault> {
        Delivery { context: self, sink, payload, lease: None }.under(name).await.map(drop)
    }
}
