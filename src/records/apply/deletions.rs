//! A security or entity is deleted at the end of its load, and only if no live record refers to it by then.
//!
//! Until then the load's other records find it as deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use sqlx::PgConnection;

use super::plan::Plan;
use super::{Applier, Entry, referrers};
use crate::formats::eagleml::{Code, Reason};
use crate::records::feed::{ENTITIES, SECURITIES};
use crate::records::journal::Target;
use crate::records::resolve::Resolver;
use crate::records::{Failure, Place, Run, key};

const AT_ONCE: usize = 5_000;

#[derive(Default)]
pub(super) struct Deferred {
    run: Arc<Run>,
    /// For the securities and for the entities: by key, the places of the records that ask for its deletion.
    asked: [BTreeMap<String, Vec<Place>>; 2],
    /// Deletions that a record of the file which is being read has carried out early. They come back if it is damaged.
    carried_out: Vec<(usize, String, Place, i32)>,
}

fn index(feed: &str) -> usize {
    usize::from(feed == ENTITIES)
}

impl Deferred {
    pub fn is_empty(&self) -> bool {
        self.asked.iter().all(BTreeMap::is_empty)
    }

    pub fn has(&self, feed: &str, key: &str) -> bool {
        self.asked[index(feed)].contains_key(key)
    }

    pub fn add(&mut self, Entry { run, place, record, .. }: &Entry) {
        self.run = run.clone();
        self.asked[index(&record.feed.name)].entry(record.key.clone()).or_default().push(*place);
    }

    /// A record that is sent again after its deletion takes its place, so what refers to it is never left without.
    pub fn carry_out_before(&mut self, Entry { run, place: cause, record, .. }: &Entry, plan: &mut Plan) {
        let index = index(&record.feed.name);
        for place in self.asked[index].remove(&record.key).into_iter().flatten() {
            // It counts with the file that caused it, as it is rolled back with that.
            plan.remove(run, *cause, &record.feed, record.key.as_str().into(), 0, false);
            self.carried_out.push((index, record.key.clone(), place, cause.file));
        }
    }

    pub fn forget_file(&mut self, file: i32) {
        for (index, key, place, _) in self.carried_out.extract_if(.., |(.., cause)| *cause == file) {
            self.asked[index].entry(key).or_default().push(place);
        }
        for asked in &mut self.asked {
            asked.values_mut().for_each(|places| places.retain(|place| place.file != file));
            asked.retain(|_, places| !places.is_empty());
        }
    }
}

impl Applier<'_> {
    pub(super) async fn delete_referents(&mut self, db: &mut PgConnection) -> sqlx::Result<()> {
        let Deferred { run, asked, .. } = std::mem::take(&mut self.deletions);
        for (feed, asked) in [SECURITIES, ENTITIES].map(|name| self.feeds.of(name)).into_iter().zip(asked) {
            for asked in Vec::from_iter(asked).chunks(AT_ONCE) {
                let (keys, mut plan) = (asked.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>(), Plan::default());
                for ((key, places), count) in asked.iter().zip(referrers::count(db, self.feeds, &feed, &keys).await?) {
                    for &place in places {
                        if count == 0 {
                            plan.remove(&run, place, &feed, key.as_str().into(), 0, false);
                            self.journal.add(&run, &feed, Target::all(&feed, key), place, true);
                            continue;
                        }
                        let problem = format!(
                            "It was not deleted, since {} to it. Delete those first, or in the same load.",
                            referrers::described(count)
                        );
                        let identifier =
                            (feed.key_fields().next().unwrap_or_default().to_owned(), key::parts(key).swap_remove(0));
                        let reason = Reason::error(Code::StillReferredTo, problem);
                        self.tallies.add_failure(Failure { task_id: run.task_id, place, identifier, reason });
                    }
                }
                self.write(db, &[], plan).await?;
                self.resolver = Resolver::default();
            }
        }
        Ok(())
    }
}
