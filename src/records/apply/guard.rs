//! Holds back a batch that seems to be cut short, until an operator forces it.

use sqlx::PgConnection;

use super::InputRecord;
use crate::formats::tables::Guard;
use crate::records::members::Member;
use crate::records::{Record, ids};

const REMEDY: &str = "If the file is whole, `eaglegate retry --force` applies it.";
/// A reason names this many of the securities that would be removed. One more is read, to tell whether there are more.
const MOST_NAMED: usize = 5;

pub(super) struct BatchGuard {
    bounds: Guard,
    /// A part of each new row's identity hash. That is enough for a count, and takes half the memory.
    identities: Vec<u32>,
}

impl BatchGuard {
    /// Returns `None` if no bound applies to the batch of this record.
    pub fn of(entry: &InputRecord) -> Option<Self> {
        let of_feed = entry.record.feed.guard();
        let bounds = Guard { max_removed: entry.max_removed.or(of_feed.max_removed), ..of_feed };
        (bounds != Guard::default() && !entry.run.is_forced).then(|| Self { bounds, identities: Vec::new() })
    }

    pub fn add(&mut self, row: &Record) {
        self.identities.push(row.row.columns.identity_hash(&row.feed) as u32);
    }

    /// Says why the batch of `row` must not replace the `stored` one. `is_kept` tells the stored rows that stay anyway.
    pub async fn objection(
        mut self,
        db: &mut PgConnection,
        row: &Record,
        stored: &[Member],
        is_kept: impl Fn(&Member) -> bool,
    ) -> sqlx::Result<Option<String>> {
        self.identities.sort_unstable();
        let (sent, mut is_taken) = (&self.identities, vec![false; self.identities.len()]);
        let mut takes_a_row = |member: &Member| {
            let identity = member.identity as u32;
            let alike = sent.partition_point(|each| *each < identity)..sent.partition_point(|each| *each <= identity);
            let free = alike.start + is_taken[alike.clone()].partition_point(|is_taken| *is_taken);
            alike.contains(&free).then(|| is_taken[free] = true).is_some()
        };
        let live = || stored.iter().filter(|member| member.is_live);
        let removed: Vec<i32> =
            live().filter(|member| !takes_a_row(member) && !is_kept(member)).map(|member| member.seq).collect();
        let bound = match self.bounds {
            Guard { max_removed: Some(most), .. } if !most.allows(removed.len(), live().count()) => {
                format!("max_removed is {most}")
            }
            Guard { min_rows: Some(least), .. } if (sent.len() as u64) < least => format!("min_rows is {least}"),
            _ => return Ok(None),
        };
        let query =
            "SELECT security FROM records WHERE key = $1 AND feed = $2 AND seq = ANY ($3) AND security IS NOT NULL
                     ORDER BY seq";
        let few = &removed[..removed.len().min(MOST_NAMED + 1)];
        let securities: Vec<String> =
            sqlx::query_scalar(query).bind(&row.key).bind(&row.feed.name).bind(few).fetch_all(db).await?;
        let named =
            if securities.is_empty() { String::new() } else { format!(" ({})", ids::list_for_message(&securities)) };
        Ok(Some(format!(
            "the new batch may be cut short. It has {} rows, and would remove {} of the {} stored rows{named}, but \
             {bound}. {REMEDY}",
            sent.len(),
            removed.len(),
            live().count()
        )))
    }
}
