//! Reads the records as they were stored at a past moment.
//!
//! Records that have not changed since are read from `records`. The old versions of the others are copied from their
//! blocks into a temporary table, so that one query can filter and group both.

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgExecutor};

use super::block;
use crate::platform::database::with_short_deadline;
use crate::records::row::{Stamp, moment};
use crate::records::write::copy_rows;
use crate::records::{Selection, rekey};

pub(in crate::records) const PAST_RECORDS: &str = "past_records";

/// Returns the earliest moment from which all versions of these feeds are still kept.
pub async fn earliest_moment(db: impl PgExecutor<'_>, feeds: &[&str]) -> sqlx::Result<DateTime<Utc>> {
    let query = "SELECT greatest(versions_since, (SELECT max(versions_since) FROM feed_states WHERE feed = ANY ($1)))
                 FROM record_store WHERE only_row";
    with_short_deadline("find the oldest version", sqlx::query_scalar(query).bind(feeds).fetch_one(db)).await
}

/// Fills [`PAST_RECORDS`] for a selection. Returns the stamp of the last change that had been stored by then.
pub(in crate::records) async fn prepare(
    db: &mut PgConnection,
    selection: &Selection,
    as_of: DateTime<Utc>,
) -> sqlx::Result<Stamp> {
    let Selection { feed, filters, .. } = selection;
    sqlx::raw_sql(include_str!("../sql/create_past_records.sql")).execute(&mut *db).await?;
    let query = sqlx::query_as(include_str!("../sql/last_change_as_of.sql")).bind(&feed.name).bind(as_of);
    let (last_change, rekeyed_at): (DateTime<Utc>, Option<DateTime<Utc>>) = query.fetch_one(&mut *db).await?;
    let (cutoff, key_ranges, mut after) = (last_change.timestamp_micros(), filters.key_ranges(feed), last_change);
    loop {
        let query = "SELECT changed_at, body FROM version_blocks
                     WHERE feed = $1 AND changed_at > $2 AND oldest_replaced <= $3 AND body IS NOT NULL ORDER BY changed_at LIMIT 8";
        let blocks: Vec<(DateTime<Utc>, Vec<u8>)> =
            sqlx::query_as(query).bind(&feed.name).bind(after).bind(last_change).fetch_all(&mut *db).await?;
        if blocks.is_empty() {
            return Ok(cutoff);
        }
        for (changed_at, body) in blocks {
            let (entries, mut past) = (block::entries(&body)?, Vec::new());
            for entry in &entries {
                for version in
                    entry.replaced_versions().filter(|each| each.changed_at <= cutoff && each.live().is_some())
                {
                    let key = match Some(moment(version.changed_at)) < rekeyed_at {
                        true => rekey::current_key(feed, &entry.key, &version.row),
                        false => entry.key.to_string(),
                    };
                    // The query applies all filters. This test only avoids copying most of the rows that a look-up does
                    // not want.
                    if key_ranges.is_empty() || key_ranges.iter().any(|range| range.contains(&key)) {
                        past.push((key, entry.seq, version));
                    }
                }
            }
            let rows = past.iter().map(|(key, seq, version)| ((feed.name.as_str(), key.as_str(), *seq), *version));
            copy_rows(db, PAST_RECORDS, &rows.collect::<Vec<_>>()).await?;
            after = changed_at;
        }
    }
}
