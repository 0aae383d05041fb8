//! Defers the deletion of a security or entity to the end of its load. It is then deleted only if no live record refers
//! to it.
//!
//! In the meantime, the load's other records treat it as deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use sqlx::PgConnection;

use super::plan::Plan;
use super::{Applier, InputRecord, referrers};
use crate::formats::eagleml::{Code, Reason};
use crate::records::feed::{ENTITIES, SECURITIES};
use crate::records::journal::Target;
use crate::records::resolve::Resolver;
use crate::records::{FailedRecord, InputPlace, Run, key};

const KEYS_PER_ROUND: usize = 5_000;

#[derive(Default)]
pub(super) struct DeferredDeletions {
    run: Arc<Run>,
    /// One map for securities and one for entities. Each has, by key, the places of the records that ask for the
    /// deletion.
    requested: [BTreeMap<String, Vec<InputPlace>>; 2],
    /// The deletions that [`Self::apply_before`] has applied: the index of the feed, the key, the place of the
    /// deletion, and the file that caused it. They are deferred again if that file turns out to be damaged.
    applied_early: Vec<(usize, String, InputPlace, i32)>,
}

fn feed_index(feed: &str) -> usize {
    usize::from(feed == ENTITIES)
}

impl DeferredDeletions {
    pub fn is_empty(&self) -> bool {
        self.requested.iter().all(BTreeMap::is_empty)
    }

    pub fn has(&self, feed: &str, key: &str) -> bool {
        self.requested[feed_index(feed)].contains_key(key)
    }

    pub fn add(&mut self, InputRecord { run, place, record, .. }: &InputRecord) {
        self.run = run.clone();
        self.requested[feed_index(&record.feed.name)].entry(record.key.clone()).or_default().push(*place);
    }

    /// Applies a deferred deletion now, because the load sends the record again. That is safe, since the new record
    /// takes its place for all that refer to it.
    pub fn apply_before(&mut self, InputRecord { run, place: cause, record, .. }: &InputRecord, plan: &mut Plan) {
        let index = feed_index(&record.feed.name);
        for place in self.requested[index].remove(&record.key).into_iter().flatten() {
            // The removal is counted for the file of the new record, because it is rolled back with that file.
            plan.remove(run, *cause, &record.feed, record.key.as_str().into(), 0, false);
            self.applied_early.push((index, record.key.clone(), place, cause.file));
        }
    }

    pub fn forget_file(&mut self, file: i32) {
        for (index, key, place, _) in self.applied_early.extract_if(.., |(.., cause)| *cause == file) {
            self.requested[index].entry(key).or_default().push(place);
        }
        for requested in &mut self.requested {
            requested.values_mut().for_each(|places| places.retain(|place| place.file != file));
            requested.retain(|_, places| !places.is_empty());
        }
    }
}

impl Applier<'_> {
    pub(super) async fn apply_deferred_deletions(&mut self, db: &mut PgConnection) -> sqlx::Result<()> {
        let DeferredDeletions { run, requested, .. } = std::mem::take(&mut self.deletions);
        for (feed, requested) in [SECURITIES, ENTITIES].map(|name| self.feeds.of(name)).into_iter().zip(requested) {
            for requested in Vec::from_iter(requested).chunks(KEYS_PER_ROUND) {
                let (keys, mut plan) =
                    (requested.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>(), Plan::default());
                for ((key, places), count) in
                    requested.iter().zip(referrers::count(db, self.feeds, &feed, &keys).await?)
                {
                    for &place in places {
                        if count == 0 {
                            plan.remove(&run, place, &feed, key.as_str().into(), 0, false);
                            self.journal.add(&run, &feed, Target::all(&feed, key), place, true);
                            continue;
                        }
                        let problem = format!(
                            "It was not deleted, since {} to it. Delete those first, or in the same load.",
                            referrers::describe_count(count)
                        );
                        let identifier =
                            (feed.key_fields().next().unwrap_or_default().to_owned(), key::parts(key).swap_remove(0));
                        let reason = Reason::error(Code::StillReferredTo, problem);
                        self.counts.add_failure(FailedRecord { task_id: run.task_id, place, identifier, reason });
                    }
                }
                self.write(db, &[], plan).await?;
                self.resolver = Resolver::default();
            }
        }
        Ok(())
    }
}
