//! Finds out when a concern has ended, and whether that is a recovery.

use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;

use super::concern::{Concerns, Ending, Source};
use crate::queue::{End, State, history};

/// How long something that cannot be mended stays a concern.
const EVENT_LIFE: TimeDelta = TimeDelta::hours(24);
/// How many tasks of a concern are looked at in one round, once its first is settled.
const BATCH: i64 = 5_000;

impl Concerns {
    /// Ends each concern that has no task left to mend. It has recovered only if its last tasks have succeeded.
    pub async fn end_mended(&mut self) -> sqlx::Result<()> {
        let open = self.all.iter().filter(|concern| concern.end.is_none());
        let ids: Vec<i64> =
            open.filter(|concern| matches!(concern.latest.source, Source::Task(_))).map(|concern| concern.id).collect();
        // A concern lasts as long as its first task does. So a round costs one look-up, however many tasks there are.
        let (mut unsettled, mut succeeded) = (HashSet::new(), HashSet::new());
        for limit in [1, BATCH] {
            let wanted: Vec<i64> = ids.iter().copied().filter(|id| !unsettled.contains(id)).collect();
            if !wanted.is_empty() {
                self.drop_settled_tasks(&wanted, limit, &mut unsettled, &mut succeeded).await?;
            }
        }
        for concern in self.all.iter_mut().filter(|concern| concern.end.is_none()) {
            let has_ended = match concern.latest.source {
                Source::Task(_) => !unsettled.contains(&concern.id),
                Source::Event => self.now - concern.last_found_at > EVENT_LIFE,
                Source::Condition(_) => false,
            };
            concern.end = has_ended.then(|| Ending { at: self.now, is_recovery: succeeded.contains(&concern.id) });
        }
        Ok(())
    }

    /// Ends the conditions that no node has found for `grace`. It is no recovery if the stream `is_switched_off`.
    pub fn end_unseen(&mut self, grace: TimeDelta, is_switched_off: impl Fn(&str) -> bool) {
        let open = self.all.iter_mut().filter(|concern| concern.end.is_none() && concern.is_condition());
        for concern in open.filter(|concern| self.now - concern.last_found_at > grace) {
            let is_recovery = !concern.latest.streams.iter().any(|stream| is_switched_off(stream));
            concern.end = Some(Ending { at: self.now, is_recovery });
        }
    }

    /// Looks at the first `limit` tasks of each concern, and drops those that have succeeded, were cancelled or have
    /// been pruned. It notes the concerns that may have other tasks, and those of which a task has succeeded.
    async fn drop_settled_tasks(
        &mut self,
        concern_ids: &[i64],
        limit: i64,
        unsettled: &mut HashSet<i64>,
        succeeded: &mut HashSet<i64>,
    ) -> sqlx::Result<()> {
        let db = &mut *self.transaction;
        let first = sqlx::query_as(include_str!("sql/first_tasks.sql")).bind(concern_ids).bind(limit);
        let first: Vec<(i64, i64)> = first.fetch_all(&mut *db).await?;
        let task_ids: Vec<i64> = first.iter().map(|(_, task_id)| *task_id).collect();
        let states: HashMap<i64, State> = history::live_states(db, &task_ids).await?.into_iter().collect();
        let (mut settled, mut counts) = (Vec::new(), HashMap::<i64, i64>::new());
        for (concern_id, task_id) in first {
            let (state, count) = (states.get(&task_id), counts.entry(concern_id).or_default());
            *count += 1;
            let has_succeeded = matches!(state, Some(State::Finished(End::Succeeded | End::NoData)));
            // The last task of a full batch stays, so that the round that ends the concern sees how its tasks ended.
            if (state.is_some() && !has_succeeded) || *count == BATCH {
                unsettled.insert(concern_id);
            } else {
                settled.push(task_id);
                succeeded.extend(has_succeeded.then_some(concern_id));
            }
        }
        if !settled.is_empty() {
            sqlx::query("DELETE FROM concern_tasks WHERE task_id = ANY ($1)").bind(settled).execute(db).await?;
        }
        Ok(())
    }
}
