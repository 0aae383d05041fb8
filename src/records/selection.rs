//! What to read of a feed, as a query that is built from the clauses in use.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use sqlx::postgres::PgArguments;
use sqlx::{Arguments, AssertSqlSafe, Postgres};

use super::feed::{Reference, SECURITIES};
use super::marks::Mark;
use super::row::{Stamp, moment, version_columns};
use super::versions::as_of::PAST_RECORDS;
use super::{Feed, Filters, ForSpoke};

type Query = sqlx::query::Query<'static, Postgres, PgArguments>;

/// [`super::selected`] reads them by their places.
const COLUMNS: &str = "key, body, kind, security, security_alias, entity_id, is_unchecked, wanted, deleted";

/// What to read of one feed.
pub struct Selection {
    pub feed: Arc<Feed>,
    /// Those that apply to the feed.
    pub filters: Filters,
    /// Makes it a delta.
    pub mark: Option<Mark>,
    /// For securities: those that these records refer to are wanted too, whatever their own source and date.
    pub referrers: Vec<Referrer>,
}

/// The records of another selection.
pub struct Referrer {
    feed: Arc<Feed>,
    filters: Filters,
    changed_from: Option<DateTime<Utc>>,
}

/// What a snapshot knows when it reads a selection.
#[derive(Default)]
pub(super) struct Reading {
    /// Of records, or of batches and transactions.
    pub limit: Option<i64>,
    /// A record then counts as changed when its security has, which may have come into or left a spoke's choice.
    pub securities_changed: bool,
    /// Reads the past: the changes up to this one.
    pub cutoff: Option<Stamp>,
}

/// The values of a statement. Only their placeholders go into its text.
#[derive(Default)]
struct Values(PgArguments);

impl Values {
    fn bind<'a, T: sqlx::Encode<'a, Postgres> + sqlx::Type<Postgres>>(&mut self, value: T) -> String {
        self.0.add(value).expect("texts, dates and numbers can be encoded");
        format!("${}", self.0.len())
    }

    fn into_query(self, text: String) -> Query {
        sqlx::query_with(AssertSqlSafe(text), self.0)
    }
}

impl Selection {
    pub fn new(feed: Arc<Feed>, filters: &Filters) -> Self {
        Self { filters: filters.applying_to(&feed), feed, mark: None, referrers: Vec::new() }
    }

    /// Makes the securities take in those that the other selections refer to, which a source or a date would leave out.
    pub fn take_securities_along(selections: &mut [Self]) {
        let referring = selections.iter().filter(|each| each.feed.refers_to(Reference::Security));
        let referrers = referring.map(|each| Referrer {
            feed: each.feed.clone(),
            filters: each.filters.clone(),
            changed_from: each.changed_from(),
        });
        let referrers = referrers.collect();
        let is_filtered = |each: &&mut Self| each.feed.name == SECURITIES && each.filters.fields().next().is_some();
        if let Some(securities) = selections.iter_mut().find(is_filtered) {
            securities.referrers = referrers;
        }
    }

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
        !self.filters.key_ranges(&self.feed).is_empty()
    }

    fn changed_from(&self) -> Option<DateTime<Utc>> {
        let confirmed = self.mark.as_ref().filter(|mark| !mark.is_full).and_then(|mark| mark.confirmed);
        self.filters.from.max(confirmed.map(|mark| mark + TimeDelta::microseconds(1)))
    }

    /// Gives [`COLUMNS`], and whether a delta must take back the record or some of its key.
    pub(super) fn query(&self, reading: &Reading) -> Query {
        let mut values = Values::default();
        let feed = values.bind(&self.feed.name);
        let table = reading.cutoff.map_or_else(
            || "records".into(),
            |cutoff| {
                format!(
                    "(SELECT * FROM records WHERE changed_at <= {} UNION ALL TABLE {PAST_RECORDS}) records",
                    values.bind(moment(cutoff))
                )
            },
        );
        let touched_at = match reading.securities_changed {
            true => {
                "greatest(changed_at, (SELECT changed_at FROM records own WHERE own.key = records.security AND own.feed = 'genericSMF' AND own.seq = 0))"
            }
            false => "changed_at",
        };
        let from = values.bind(self.changed_from().unwrap_or(DateTime::UNIX_EPOCH));
        let to = values.bind(self.filters.to.unwrap_or(DateTime::<Utc>::MAX_UTC));
        let by_change =
            format!("changed_at BETWEEN {} AND {to}", if reading.securities_changed { "'epoch'" } else { &from });
        let index = self.index(&mut values).filter(|_| self.mark.is_none()).unwrap_or(by_change);
        let rows = format!(
            "((SELECT * FROM (SELECT * FROM {table} WHERE feed = {feed} AND {index} OFFSET 0) records
               WHERE {touched_at} BETWEEN {from} AND {to}) {}) records",
            self.unchanged_but_referred_to(&feed, &from, &mut values)
        );
        let (flags, limit) = (self.flags(touched_at, &mut values), values.bind(reading.limit));
        values.into_query(match self.feed.has_one_row_for_a_key() {
            true => format!("SELECT {COLUMNS}, gone FROM {rows}, {flags} WHERE wanted OR gone LIMIT {limit}"),
            false => format!(
                "SELECT whole.*, found.gone
                 FROM (SELECT key, bool_or(gone) AS gone FROM {rows}, {flags} WHERE wanted OR gone GROUP BY key ORDER BY key LIMIT {limit}) found,
                 LATERAL (SELECT {COLUMNS} FROM {table}, {flags} WHERE key = found.key AND feed = {feed} ORDER BY coalesce(place, seq), seq) whole"
            ),
        })
    }

    /// Gives [`version_columns`], the key and the `seq` of each row that matches, whenever it changed.
    pub(super) fn rows_with_deleted(&self) -> Query {
        let mut values = Values::default();
        let (feed, index) =
            (values.bind(&self.feed.name), self.index(&mut values).unwrap_or_else(|| "changed_at IS NOT NULL".into()));
        let (columns, matches) = (version_columns!(), matches(&self.feed, &self.filters, "records", &mut values));
        values.into_query(format!("SELECT {columns}, key, seq FROM (SELECT * FROM records WHERE feed = {feed} AND {index} OFFSET 0) records WHERE {matches}"))
    }

    /// A condition that one index answers. It is chosen here, because statistics are stale just after a large load.
    fn index(&self, values: &mut Values) -> Option<String> {
        let ranges = self.filters.key_ranges(&self.feed).into_iter();
        let ranges: Vec<_> = ranges
            .map(|range| format!("key BETWEEN {} AND {}", values.bind(range.start()), values.bind(range.end())))
            .collect();
        match (&self.filters.entities, self.filters.effective_date) {
            _ if !ranges.is_empty() => Some(format!("({})", ranges.join(" OR "))),
            (Some(entities), None) => Some(format!("entity_id = ANY ({})", values.bind(entities))),
            (Some(entities), Some(date)) => {
                Some(format!("entity_id = ANY ({}) AND effective_date = {}", values.bind(entities), values.bind(date)))
            }
            (None, Some(date)) if self.feed.name != SECURITIES => {
                Some(format!("effective_date = {} AND security_alias IS NULL", values.bind(date)))
            }
            _ => None,
        }
    }

    /// A delta sends a security again with each changed record that refers to it, since the spoke may not have it yet.
    fn unchanged_but_referred_to(&self, feed: &str, from: &str, values: &mut Values) -> String {
        let changed = self.referrers.iter().map(|Referrer { feed, filters, changed_from }| {
            let (name, from) = (values.bind(&feed.name), values.bind(changed_from.unwrap_or(DateTime::UNIX_EPOCH)));
            format!(
                "SELECT security FROM (SELECT * FROM records WHERE feed = {name} AND changed_at >= {from} OFFSET 0) other WHERE NOT deleted AND {}",
                matches(feed, filters, "other", values)
            )
        });
        let changed = changed.collect::<Vec<_>>().join(" UNION ALL ");
        if changed.is_empty() || self.changed_from().is_none() {
            return String::new();
        }
        format!(
            "UNION ALL SELECT own.* FROM (SELECT DISTINCT security FROM ({changed}) changed) referred,
             LATERAL (SELECT * FROM records WHERE key = referred.security AND feed = {feed} LIMIT 1) own WHERE own.changed_at < {from}"
        )
    }

    /// For each row of `records`: whether it is live and `wanted`, and whether it is `gone`, so that a delta takes it back.
    fn flags(&self, touched_at: &str, values: &mut Values) -> String {
        let mut matching = matches(&self.feed, &self.filters, "records", values);
        let referring = self.referrers.iter().map(|each| {
            format!(
                "other.feed = {} AND {}",
                values.bind(&each.feed.name),
                matches(&each.feed, &each.filters, "other", values)
            )
        });
        let referring = referring.collect::<Vec<_>>().join(" OR ");
        if !referring.is_empty() {
            let of_day = self
                .filters
                .effective_date
                .filter(|_| self.referrers.iter().all(|each| each.filters.effective_date.is_some()));
            let of_day = of_day.map_or(String::new(), |date| format!("AND effective_date = {}", values.bind(date)));
            matching += &format!(
                " OR EXISTS (SELECT FROM (SELECT * FROM records other WHERE security = records.key {of_day} OFFSET 0) other
                             WHERE NOT other.deleted AND ({referring}))"
            );
        }
        let chosen = self
            .filters
            .spoke
            .as_ref()
            .and_then(|spoke| spoke.condition(|value| values.bind(value)))
            .unwrap_or_default();
        let gone = self.mark.as_ref().map_or_else(
            || "false".into(),
            |mark| {
                let since = values.bind(mark.confirmed.unwrap_or(mark.first_run));
                let was_sent = self.tracks_keys().then(|| {
                    // A new mark knows no key that was sent under other filters.
                    let before_the_mark = if mark.confirmed.is_none() { "deleted AND matches OR" } else { "" };
                    let sent = format!("SELECT is_held OR as_of > {since} FROM delta_keys sent WHERE mark_id = {} AND sent.key = records.key", values.bind(mark.id));
                    format!("AND ({before_the_mark} ({sent}) IS TRUE)")
                });
                format!("{touched_at} > {since} AND NOT wanted {}", was_sent.unwrap_or_default())
            },
        );
        format!(
            "LATERAL (SELECT ({matching}) IS TRUE AS matches) filtered,
             LATERAL (SELECT matches AND NOT deleted {chosen} AS wanted) sound,
             LATERAL (SELECT {gone} AS gone) taken_back"
        )
    }
}

/// The condition of the filters on a row of `table`, apart from the time of its last change.
fn matches(feed: &Feed, filters: &Filters, table: &str, values: &mut Values) -> String {
    let [key_pattern, security_pattern] = filters.patterns(feed);
    let conditions = [
        filters.entities.as_ref().map(|entities| format!("{table}.entity_id = ANY ({})", values.bind(entities))),
        filters.effective_date.map(|date| format!("{table}.effective_date = {}", values.bind(date))),
        filters.sources.as_ref().map(|sources| format!("{table}.source_name = ANY ({})", values.bind(sources))),
        key_pattern.map(|pattern| format!("{table}.key ~ {}", values.bind(pattern))),
        security_pattern.map(|pattern| format!("{table}.security ~ {}", values.bind(pattern))),
    ];
    conditions.into_iter().flatten().reduce(|all, next| format!("{all} AND {next}")).unwrap_or_else(|| "true".into())
}
