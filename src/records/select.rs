//! What to read of a feed, as a query.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use sqlx::Postgres;

use super::feed::{Reference, SECURITIES};
use super::marks::Mark;
use super::{Feed, Filters, ForSpoke, KeyedBy};

/// The two statements, for single records and for groups, that find their rows through one index.
///
/// The index is chosen here and fenced with OFFSET 0, because statistics are stale just after a large load.
macro_rules! by_index {
    ($condition:literal) => {
        [
            concat!("SELECT ", by_index!(@columns), ", gone FROM ", by_index!(@rows $condition), " LIMIT $13"),
            concat!(
                "SELECT whole.*, found.gone FROM (SELECT key, bool_or(gone) AS gone FROM ", by_index!(@rows $condition),
                " GROUP BY key ORDER BY key LIMIT $13) found, LATERAL (SELECT ", by_index!(@columns), " FROM records ",
                include_str!("sql/select_flags.sql"), " WHERE key = found.key AND feed = $1 ORDER BY seq) whole"
            ),
        ]
    };
    (@columns) => { "key, body, kind, security, security_alias, wanted, deleted" };
    (@rows $condition:literal) => {
        concat!(
            "(SELECT * FROM records WHERE feed = $1 AND ", $condition, " OFFSET 0) records ",
            include_str!("sql/select_flags.sql"), " WHERE touched_at BETWEEN $5 AND $6 AND (wanted OR gone)"
        )
    };
}

const BY_KEY: [&str; 2] = by_index!("key BETWEEN $7 AND $8");
const BY_ENTITY: [&str; 2] = by_index!("entity_id = ANY ($2)");
const BY_DATE: [&str; 2] = by_index!("effective_date = $3 AND security_alias IS NULL");
const BY_CHANGE: [&str; 2] = by_index!("changed_at BETWEEN CASE WHEN $19 THEN 'epoch' ELSE $5 END AND $6");

/// What to read of one feed.
pub struct Selection {
    pub feed: Arc<Feed>,
    /// Those that apply to the feed.
    pub filters: Filters,
    /// Makes it a delta.
    pub mark: Option<Mark>,
}

impl Selection {
    /// Whether this is a delta that records can leave by changing.
    pub fn tracks_keys(&self) -> bool {
        let is_chosen = self.follows_securities() || self.feed.name == SECURITIES && self.chooses_securities();
        self.mark.is_some() && (is_chosen || self.filters.fields().next().is_some())
    }

    fn chooses_securities(&self) -> bool {
        self.filters.spoke.as_ref().is_some_and(ForSpoke::chooses_securities)
    }

    /// Whether a record can come or go because its security has changed.
    pub(super) fn follows_securities(&self) -> bool {
        self.chooses_securities() && self.feed.refers_to(Reference::Security)
    }

    pub fn is_by_key(&self) -> bool {
        self.filters.key_range(&self.feed).is_some()
    }

    pub(super) fn query(
        &self,
        limit: Option<i64>,
        securities_changed: bool,
    ) -> sqlx::query::Query<'_, Postgres, sqlx::postgres::PgArguments> {
        let (Self { feed, filters, mark }, keys) = (self, self.filters.key_range(&self.feed));
        let statements = match filters {
            _ if keys.is_some() => BY_KEY,
            _ if mark.is_some() => BY_CHANGE,
            Filters { entities: Some(_), .. } => BY_ENTITY,
            Filters { effective_date: Some(_), .. } if feed.name != SECURITIES => BY_DATE,
            _ => BY_CHANGE,
        };
        let spoke = filters.spoke.as_ref();
        let needs = |reference: Reference| spoke.is_some() && feed.refers_to(reference) && !feed.keep_unresolved;
        let after_mark = mark
            .as_ref()
            .filter(|mark| !mark.is_full)
            .and_then(|mark| mark.confirmed)
            .map(|mark| mark + TimeDelta::microseconds(1));
        let ((first_key, last_key), [key_pattern, security_pattern]) = (keys.unzip(), filters.patterns(feed));
        sqlx::query(statements[usize::from(feed.keyed_by != KeyedBy::Fields)])
            .bind(&feed.name)
            .bind(&filters.entities)
            .bind(filters.effective_date)
            .bind(&filters.sources)
            .bind(filters.from.max(after_mark).unwrap_or(DateTime::UNIX_EPOCH))
            .bind(filters.to.unwrap_or(DateTime::<Utc>::MAX_UTC))
            .bind(first_key)
            .bind(last_key)
            .bind(key_pattern)
            .bind(security_pattern)
            .bind(mark.as_ref().map(|mark| mark.confirmed.unwrap_or(mark.first_run)))
            .bind(mark.as_ref().filter(|_| self.tracks_keys()).map(|mark| mark.id))
            .bind(limit)
            .bind(mark.as_ref().is_some_and(|mark| mark.confirmed.is_none()))
            .bind(needs(Reference::Entity))
            .bind(needs(Reference::Security))
            .bind(spoke.and_then(ForSpoke::xref_pattern))
            .bind(spoke.and_then(|spoke| spoke.forwards))
            .bind(securities_changed)
    }
}
