//! The parts of a node that a reload replaces.

use std::sync::Arc;

use anyhow::Context as _;
use tokio::sync::watch;

use super::stream_entrances::StreamEntrances;
use crate::app::Configuration;
use crate::app::inventory::Inventory;
use crate::app::rehearsal::refusals;
use crate::app::settings::Flags;
use crate::entrances::http::Certificate;
use crate::entrances::inbox;
use crate::entrances::schedules::Schedules;
use crate::gateway::Gateway;
use crate::platform::definitions::Problems;
use crate::workflows::Definitions;

pub struct Running {
    pub gateway: Arc<Gateway>,
    definitions: watch::Sender<Arc<Definitions>>,
    schedules: watch::Sender<Arc<Schedules>>,
    certificate: Option<Certificate>,
    entrances: StreamEntrances,
    flags: Flags,
    /// What the node started with. The settings that a reload cannot change are still these.
    at_start: Inventory,
    in_force: parking_lot::Mutex<Inventory>,
}

impl Running {
    /// Opens the entrances of the streams. `definitions` must be the sender of the gateway's channel.
    pub fn start(
        gateway: Arc<Gateway>,
        definitions: watch::Sender<Arc<Definitions>>,
        schedules: watch::Sender<Arc<Schedules>>,
        certificate: Option<Certificate>,
        flags: Flags,
        inventory: Inventory,
    ) -> anyhow::Result<Self> {
        let entrances = StreamEntrances::default();
        entrances.open_missing(&gateway)?;
        let (at_start, in_force) = (inventory.clone(), inventory.into());
        Ok(Self { gateway, definitions, schedules, certificate, entrances, flags, at_start, in_force })
    }

    /// Reads the configuration again, and makes sure that it can be applied.
    pub(super) async fn read(&self) -> Result<Configuration, Problems> {
        let (home, flags, old) = (self.gateway.context.home.clone(), self.flags.clone(), self.gateway.definitions());
        let read = move || {
            let mut problems = Problems::default();
            let new = Configuration::read_again(home, &flags, &old, &mut problems);
            for stream in new.definitions.streams.all() {
                if let Some(folder) = stream.folder(&new.home).filter(|_| problems.0.is_empty())
                    && let Err(error) = inbox::create_folders(&folder)
                {
                    let place = format!("{}/{}.toml", new.home.streams().display(), stream.name);
                    problems.add(place, format!("folder: cannot make {}: {error}", folder.display()));
                }
            }
            if problems.0.is_empty() { Ok(new) } else { Err(problems.with_lines()) }
        };
        let new = tokio::task::spawn_blocking(read).await.map_err(|error| Problems(vec![error.to_string()]))??;
        // What is refused already is left out, so that a partner's expired key does not block every reload.
        let (context, schedules) = (&self.gateway.context, self.schedules.borrow().clone());
        let known = refusals(context, &context.definitions(), &schedules).await;
        let mut refused = refusals(context, &new.definitions, &new.schedules).await;
        refused.retain(|problem| !known.contains(problem));
        if refused.is_empty() { Ok(new) } else { Err(Problems(refused)) }
    }

    /// Returns what applying `new` would change, and the changed settings that take effect only at the next start.
    pub(super) fn compare(&self, new: &Configuration) -> (Vec<String>, Vec<String>) {
        (self.in_force.lock().changes(&new.inventory), self.at_start.needs_restart(&new.inventory))
    }

    pub(super) async fn apply(&self, new: Configuration) -> anyhow::Result<()> {
        let Configuration { definitions, schedules, tls, inventory, .. } = new;
        let old = self.in_force.lock().clone();
        // An entrance finishes with the files that it has claimed while its stream is still defined as it was.
        self.entrances.close(|stream| old.differs_in_stream(&inventory, stream)).await;
        self.gateway.queue.set_policies(definitions.streams.policies());
        self.definitions.send_replace(definitions);
        self.schedules.send_replace(Arc::new(schedules));
        if let Some((current, new)) = self.certificate.as_ref().zip(tls) {
            current.replace(&new);
        }
        *self.in_force.lock() = inventory;
        self.entrances.open_missing(&self.gateway).context("cannot open the entrance of a stream")
    }

    pub(super) async fn close_entrances(&self) {
        self.entrances.close(|_| true).await;
    }
}
