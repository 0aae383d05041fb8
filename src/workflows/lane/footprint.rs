//! Which feeds a task of the lane writes and refers to. Tasks whose footprints do not conflict run side by side.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use sqlx::PgPool;
use tokio_util::sync::CancellationToken;

use super::LaneJob;
use crate::formats::archive;
use crate::formats::data_file::DataFile;
use crate::platform::database::with_short_deadline;
use crate::platform::payloads::Payload;
use crate::queue::{Fault, Footprint, Task};
use crate::records::versions::undo;
use crate::workflows::hooks::{AnyLoadHook, LoadHook};
use crate::workflows::load::{Load, unpack};
use crate::workflows::{Context, Definitions};

/// An undo writes this and a retry reads it, because a retry must know of earlier undos. The space keeps it apart from
/// the names of feeds.
const UNDOS: &str = "the undos";
/// A load with more types of object than this conflicts with all others.
const MOST_TYPES: usize = 100;

/// What is known of a task's footprint before its input is read.
#[derive(Default)]
struct Known {
    input: Option<(Load, Payload)>,
    /// The types of object that the task writes.
    objects: BTreeSet<String>,
    writes: BTreeSet<String>,
    reads: BTreeSet<String>,
}

pub async fn footprints(context: &Arc<Context>, pool: &PgPool, tasks: &[&Task]) -> Result<Vec<Footprint>, Fault> {
    let mut all_known = Vec::with_capacity(tasks.len());
    for task in tasks {
        let mut known = Known::default();
        known.reads.extend(task.first_turn.map(|_| UNDOS.to_owned()));
        match LaneJob::of(task) {
            Ok(LaneJob::Load(load)) => {
                known.writes.extend(load.has_hook().then(|| AnyLoadHook::FOOTPRINT.to_owned()));
                known.input = Some(load).zip(task.payload.clone());
            }
            Ok(LaneJob::Undo(job)) => {
                known.objects = undo::feeds_changed_by(pool, job.task_id).await?;
                known.writes.insert(UNDOS.into());
            }
            // The task will fail with the same error when it is applied.
            Err(_) => {}
        }
        all_known.push(known);
    }
    // After a reload, this waits for the node to take up the definitions that the store has.
    let definitions = with_short_deadline("compare the feeds", context.definitions_of_store(pool)).await?;
    let Some(definitions) = definitions else { return Ok(vec![Footprint::Everything; tasks.len()]) };
    let (context, abandoned) = (context.clone(), CancellationToken::new());
    let _stops_the_thread = abandoned.clone().drop_guard();
    let complete = move |known: Known| known.complete(&context, &definitions, &abandoned);
    Ok(tokio::task::spawn_blocking(move || all_known.into_iter().map(complete).collect()).await?)
}

impl Known {
    fn complete(self, context: &Context, definitions: &Definitions, abandoned: &CancellationToken) -> Footprint {
        let Self { input, mut objects, mut writes, mut reads } = self;
        // The load may get further in a damaged input than this scan did, and so may write any feed.
        if input.is_some_and(|input| add_object_types(context, definitions, &input, &mut objects, abandoned).is_err()) {
            return Footprint::Everything;
        }
        for feed in objects.iter().map(|object| definitions.feeds.of(object)) {
            reads.extend(feed.referred_feeds().map(str::to_owned));
            writes.insert(feed.name.clone());
        }
        Footprint::of(writes, reads)
    }
}

fn add_object_types(
    context: &Context,
    definitions: &Definitions,
    (load, payload): &(Load, Payload),
    objects: &mut BTreeSet<String>,
    abandoned: &CancellationToken,
) -> Result<(), archive::Error> {
    let limits = &context.arrivals.limits;
    let input = context.arrivals.payloads.open(payload)?;
    unpack::for_each_file(input, load.input.file_name(), limits, &definitions.profiles, None, |name, content| {
        let note = |name: &str| {
            if !objects.contains(name) {
                objects.insert(name.to_owned());
            }
            if abandoned.is_cancelled() || objects.len() > MOST_TYPES {
                Err(io::ErrorKind::Interrupted.into())
            } else {
                Ok(())
            }
        };
        let (mapping, object_type) = (load.mapping.as_deref(), load.object_type.as_deref());
        let file = DataFile { name, mapping, object_type, mappings: &definitions.mappings, limits };
        file.for_each_object_name(content.map_err(archive::Error::Unusable)?, note)
            .map_err(|error| archive::Error::Unusable(error.to_string()))
    })
}
