//! Which feeds a task of the lane writes and refers to. Tasks whose footprints do not conflict run side by side.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use sqlx::PgPool;
use tokio_util::sync::CancellationToken;

use super::{Context, Job};
use crate::formats::archive;
use crate::formats::eagleml::data;
use crate::formats::xml::Reader;
use crate::platform::payloads::Payload;
use crate::queue::{Fault, Footprint, Task};
use crate::records::versions::undo;

/// These are no feeds, which their spaces show. A retry must know of earlier undos, and a hub's archives keep their order.
const UNDOS: &str = "the undos";
const HUB_MARKS: &str = "the hub marks";
/// A load with more types of object conflicts with all others.
const MOST_TYPES: usize = 100;

pub(super) async fn of_all(context: &Arc<Context>, pool: &PgPool, tasks: &[&Task]) -> Result<Vec<Footprint>, Fault> {
    let mut inputs = Vec::with_capacity(tasks.len());
    for task in tasks {
        let (mut objects, mut others) = (BTreeSet::new(), BTreeSet::new());
        match serde_json::from_str(&task.job) {
            Ok(Job::Undo(job)) => {
                (objects, others) = (undo::feeds_changed_by(pool, job.task_id).await?, [UNDOS.into()].into())
            }
            Ok(Job::Load(load)) if load.from_hub.is_none() => {}
            _ => _ = others.insert(HUB_MARKS.to_owned()),
        }
        inputs.push((task.payload.clone(), objects, others, task.first_turn.is_some()));
    }
    let (context, is_wanted) = (context.clone(), CancellationToken::new());
    let _until_dropped = is_wanted.clone().drop_guard();
    let footprint =
        move |(payload, mut objects, mut writes, is_retry): (Option<Payload>, _, BTreeSet<String>, bool)| {
            // The load may read further than this did, so a damaged input tells nothing.
            if payload.is_some_and(|payload| note_objects(&context, &payload, &mut objects, &is_wanted).is_err()) {
                return Footprint::Everything;
            }
            let mut reads = BTreeSet::from_iter(is_retry.then(|| UNDOS.to_owned()));
            for feed in objects.iter().map(|object| context.feeds.of(object)) {
                reads.extend(feed.referred_feeds().map(str::to_owned));
                writes.insert(feed.name.clone());
            }
            Footprint::of(writes, reads)
        };
    Ok(tokio::task::spawn_blocking(move || inputs.into_iter().map(footprint).collect()).await?)
}

fn note_objects(
    context: &Context,
    payload: &Payload,
    objects: &mut BTreeSet<String>,
    is_wanted: &CancellationToken,
) -> Result<(), archive::Error> {
    let limits = &context.arrivals.limits;
    archive::for_each_member(context.arrivals.payloads.open(payload)?, "", limits, |_, content| {
        let note = |name: &str| {
            if !objects.contains(name) {
                objects.insert(name.to_owned());
            }
            if is_wanted.is_cancelled() || objects.len() > MOST_TYPES {
                Err(io::ErrorKind::Interrupted.into())
            } else {
                Ok(())
            }
        };
        let mut reader = Reader::new(content.map_err(archive::Error::Unusable)?, None, limits);
        data::for_each_object_name(&mut reader, note).map_err(|error| archive::Error::Unusable(error.to_string()))
    })
}
