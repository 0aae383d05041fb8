//! Builds the SQL that reads a [`Selection`], from the clauses in use. A request's values are always bound parameters.
//!
//! The index is chosen here and not by the planner, whose statistics are stale just after a large load. A subquery has
//! only the conditions of that index, and its `OFFSET 0` keeps Postgres from moving the other conditions into it.
//! Without that fence, a look-up by key, by entity or by day can read its whole feed through `records_by_change`.

use chrono::{DateTime, Utc};
use sqlx::{Postgres, QueryBuilder};

use super::Selection;
use super::feed::SECURITIES;
use super::row::{Stamp, moment, version_columns};
use super::selection::Referrer;
use super::versions::as_of::PAST_RECORDS;

type Sql = QueryBuilder<Postgres>;

/// [`super::selected`] reads these columns by their index.
const COLUMNS: &str = "key, body, kind, security, security_alias, entity_id, is_unchecked, wanted, deleted";

/// When a record or its security last changed.
const CHANGED_WITH_SECURITY: &str = "greatest(changed_at, (SELECT changed_at FROM records own \
                                     WHERE own.key = records.security AND own.feed = 'genericSMF' AND own.seq = 0))";

pub(super) struct ReadOptions {
    /// The most keys to return. All rows of a batch or of a transaction have one key.
    pub limit: Option<i64>,
    /// A record counts as changed when its security has changed, because the security may have started or stopped
    /// matching the [`super::SecurityOptions`].
    pub securities_changed: bool,
    /// Reads the records as they were after the change with this stamp.
    pub cutoff: Option<Stamp>,
}

/// Selects [`COLUMNS`] and `gone`, which says that a delta must send a deletion for the record or for a row of its key.
pub(super) fn records(selection: &Selection, options: &ReadOptions) -> Sql {
    let (select, mut sql) = (Select { selection, options }, Sql::default());
    if selection.feed.has_one_row_for_a_key() {
        sql.push(format_args!("SELECT {COLUMNS}, gone"));
        select.push_from_where(&mut sql);
        sql.push(" LIMIT ").push_bind(options.limit);
    } else {
        // First find the keys that have a row to send, and then read all rows of each key in their order.
        sql.push("SELECT whole.*, found.gone FROM (SELECT key, bool_or(gone) AS gone");
        select.push_from_where(&mut sql);
        sql.push(" GROUP BY key ORDER BY key LIMIT ").push_bind(options.limit);
        sql.push(format_args!(") found, LATERAL (SELECT {COLUMNS} FROM "));
        select.push_table(&mut sql);
        select.push_wanted(&mut sql);
        sql.push(" WHERE key = found.key AND feed = ").push_bind(&selection.feed.name);
        sql.push(" ORDER BY coalesce(place, seq), seq) whole");
    }
    sql
}

/// Selects [`version_columns`], `key` and `seq` of the rows that match, deleted ones included, whenever they changed.
pub(super) fn current_versions(selection: &Selection) -> Sql {
    let mut sql =
        Sql::new(concat!("SELECT ", version_columns!(), ", key, seq FROM (SELECT * FROM records WHERE feed = "));
    sql.push_bind(&selection.feed.name);
    if !push_index_condition(selection, &mut sql) {
        // The column is never null, but the partial index `records_by_change` needs this condition.
        sql.push(" AND changed_at IS NOT NULL");
    }
    sql.push(" OFFSET 0) records WHERE ");
    selection.filters.push_condition(&selection.feed, &mut sql);
    sql
}

/// Appends the condition of the index by key, by entity or by day. Returns false if the filters fit none of them.
fn push_index_condition(Selection { feed, filters, .. }: &Selection, sql: &mut Sql) -> bool {
    let ranges = filters.key_ranges(feed);
    match (filters.entities(), filters.effective_date()) {
        _ if !ranges.is_empty() => {
            sql.push(" AND (false");
            for range in ranges {
                sql.push(" OR key BETWEEN ").push_bind(range.start()).push(" AND ").push_bind(range.end());
            }
            sql.push(")");
        }
        (Some(entities), day) => {
            sql.push(" AND entity_id = ANY (").push_bind(entities).push(")");
            if let Some(day) = day {
                sql.push(" AND effective_date = ").push_bind(day);
            }
        }
        // The partial index `records_by_date` leaves out the securities, which are the rows with an alias.
        (None, Some(day)) if feed.name != SECURITIES => {
            sql.push(" AND effective_date = ").push_bind(day).push(" AND security_alias IS NULL");
        }
        (None, _) => return false,
    }
    true
}

/// The parts of the statement that [`records`] builds.
struct Select<'a> {
    selection: &'a Selection,
    options: &'a ReadOptions,
}

impl Select<'_> {
    /// Appends the clauses that give the rows which are `wanted` or `gone`.
    fn push_from_where(&self, sql: &mut Sql) {
        sql.push(" FROM ((");
        self.push_changed_rows(sql);
        sql.push(")");
        self.push_unchanged_securities(sql);
        sql.push(") records");
        self.push_wanted(sql);
        self.push_gone(sql);
        sql.push(" WHERE wanted OR gone");
    }

    /// Appends the table `records`, or a subquery of that name with the records as they were at the cutoff.
    fn push_table(&self, sql: &mut Sql) {
        if let Some(cutoff) = self.options.cutoff {
            sql.push("(SELECT * FROM records WHERE changed_at <= ").push_bind(moment(cutoff));
            sql.push(format_args!(" UNION ALL TABLE {PAST_RECORDS}) "));
        }
        sql.push("records");
    }

    /// Appends a query for the rows that one index finds, and that last changed in the wanted period.
    fn push_changed_rows(&self, sql: &mut Sql) {
        let Selection { feed, filters, mark, .. } = self.selection;
        let from = self.selection.changed_from().unwrap_or(DateTime::UNIX_EPOCH);
        let until = filters.changed_until().unwrap_or(DateTime::<Utc>::MAX_UTC);
        sql.push("SELECT * FROM (SELECT * FROM ");
        self.push_table(sql);
        sql.push(" WHERE feed = ").push_bind(&feed.name);
        // A delta reads every changed row, since it must also find those that no longer match.
        if mark.is_some() || !push_index_condition(self.selection, sql) {
            let from = if self.options.securities_changed { DateTime::UNIX_EPOCH } else { from };
            sql.push(" AND changed_at BETWEEN ").push_bind(from).push(" AND ").push_bind(until);
        }
        sql.push(format_args!(" OFFSET 0) records WHERE {} BETWEEN ", self.changed_at()));
        sql.push_bind(from).push(" AND ").push_bind(until);
    }

    /// Adds the unchanged securities that changed records refer to, since the receiver of a delta may not have them yet.
    fn push_unchanged_securities(&self, sql: &mut Sql) {
        let Selection { feed, referrers, .. } = self.selection;
        let Some(from) = self.selection.changed_from().filter(|_| !referrers.is_empty()) else { return };
        sql.push(" UNION ALL SELECT own.* FROM (SELECT DISTINCT security FROM (");
        for (index, Referrer { feed, filters, changed_from }) in referrers.iter().enumerate() {
            sql.push(if index == 0 { "" } else { " UNION ALL " });
            sql.push("SELECT security FROM (SELECT * FROM records WHERE feed = ").push_bind(&feed.name);
            sql.push(" AND changed_at >= ").push_bind(changed_from.unwrap_or(DateTime::UNIX_EPOCH));
            sql.push(" OFFSET 0) other WHERE NOT deleted AND ");
            filters.push_condition(feed, sql);
        }
        // `LIMIT 1` is a fence too. It keeps this a look-up by key, and not a join that reads all securities.
        sql.push(") changed) referred, LATERAL (SELECT * FROM records WHERE key = referred.security AND feed = ");
        sql.push_bind(&feed.name).push(" LIMIT 1) own WHERE own.changed_at < ").push_bind(from);
    }

    /// Adds two columns to each row of `records`: whether it `matches` the filters, and whether it is `wanted`. A wanted
    /// row matches, is live, and has no security that is left out.
    fn push_wanted(&self, sql: &mut Sql) {
        let Selection { feed, filters, .. } = self.selection;
        sql.push(", LATERAL (SELECT (");
        filters.push_condition(feed, sql);
        self.push_or_is_referred_to(sql);
        sql.push(") IS TRUE AS matches) filtered, LATERAL (SELECT matches AND NOT deleted");
        if let Some(options) = &filters.security_options {
            options.push_condition(sql);
        }
        sql.push(" AS wanted) chosen");
    }

    /// Makes a security match if a live record of the [`Selection::referrers`] refers to it.
    fn push_or_is_referred_to(&self, sql: &mut Sql) {
        let Selection { filters, referrers, .. } = self.selection;
        if referrers.is_empty() {
            return;
        }
        sql.push(" OR EXISTS (SELECT FROM (SELECT * FROM records other WHERE security = records.key");
        let all_have_the_day = referrers.iter().all(|each| each.filters.effective_date().is_some());
        if let Some(day) = filters.effective_date().filter(|_| all_have_the_day) {
            sql.push(" AND effective_date = ").push_bind(day);
        }
        sql.push(" OFFSET 0) other WHERE NOT deleted AND (false");
        for Referrer { feed, filters, .. } in referrers {
            sql.push(" OR feed = ").push_bind(&feed.name).push(" AND ");
            filters.push_condition(feed, sql);
        }
        sql.push("))");
    }

    /// Adds the column `gone`: the row is not wanted any more, and the receiver of a delta may still have it.
    fn push_gone(&self, sql: &mut Sql) {
        let Some(mark) = &self.selection.mark else {
            sql.push(", LATERAL (SELECT false AS gone) removed");
            return;
        };
        let since = mark.confirmed.unwrap_or(mark.first_run);
        sql.push(format_args!(", LATERAL (SELECT {} > ", self.changed_at())).push_bind(since).push(" AND NOT wanted");
        if self.selection.tracks_keys() {
            // A new mark does not know which keys were sent under other filters, so it sends every matching deletion.
            sql.push(if mark.confirmed.is_none() { " AND (deleted AND matches OR " } else { " AND (" });
            sql.push("(SELECT is_held OR as_of > ").push_bind(since);
            sql.push(" FROM delta_keys sent WHERE mark_id = ").push_bind(mark.id);
            sql.push(" AND sent.key = records.key) IS TRUE)");
        }
        sql.push(" AS gone) removed");
    }

    /// The SQL expression for when a row counts as last changed.
    fn changed_at(&self) -> &'static str {
        if self.options.securities_changed { CHANGED_WITH_SECURITY } else { "changed_at" }
    }
}
