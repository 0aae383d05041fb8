//! From a search as it is typed to one that can run.

use chrono::{DateTime, NaiveTime, Utc};
use chrono_tz::Tz;
use clap::ValueEnum;
use serde::Deserialize;

use crate::formats::eagleml::value;
use crate::platform::definitions::parse_period;
use crate::platform::users::{Role, User};
use crate::workflows::streams::Streams;

const MAX_PAGE: usize = 1_000;

/// An empty field is no filter.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    pub id: String,
    pub status: String,
    pub stream: String,
    pub since: String,
    pub until: String,
    pub limit: String,
    /// The `next` of the page before.
    pub after: String,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum StatusFilter {
    InProgress,
    /// In progress, and its last attempt failed
    Retrying,
    Failed,
    #[value(alias = "succeeded")]
    Success,
    NoData,
    /// A file that got a negative ACK
    Refused,
}

pub struct Search {
    pub(super) id: Option<String>,
    pub(super) status: Option<StatusFilter>,
    pub(super) stream: Option<String>,
    pub(super) owner: Option<String>,
    pub(super) since: Option<DateTime<Utc>>,
    /// The end and the number of the last task that is passed over. An unfinished one has no end.
    pub(super) after: (Option<DateTime<Utc>>, i64),
    pub(super) limit: usize,
}

impl Search {
    /// The error says which field is wrong, and what it takes.
    pub fn new(query: &Query, user: &User, streams: &Streams, zone: Tz) -> Result<Self, String> {
        fn field<T>(text: &str, rule: &str, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>, String> {
            let given = Some(text.trim()).filter(|text| !text.is_empty());
            given.map(|text| read(text).ok_or_else(|| format!("{text:.200?} is not {rule}"))).transpose()
        }
        let time =
            |text| field(text, "a time such as 12h, 2026-03-02 or 2026-03-02 06:00", |text| parse_time(text, zone));
        let stream = Some(query.stream.trim()).filter(|name| !name.is_empty()).map(|name| streams.resolve(name));
        let status = |text: &str| StatusFilter::from_str(&text.replace(['-', ' '], "_"), true).ok();
        let limit = |text: &str| text.parse().ok().filter(|limit| (1..=MAX_PAGE).contains(limit));
        let until = (time(&query.until)?, i64::MAX);
        Ok(Self {
            id: field(&query.id, "the beginning of an id", |id| (!id.contains('\0')).then(|| id.to_owned()))?,
            status: field(&query.status, "one of in_progress, retrying, failed, success, no_data and refused", status)?,
            stream: stream.transpose()?.map(str::to_owned),
            owner: (!user.role.includes(Role::Read)).then(|| user.name.clone()),
            since: time(&query.since)?,
            after: field(&query.after, "the next of a page", parse_cursor)?.unwrap_or(until),
            limit: field(&query.limit, &format!("a limit from 1 to {MAX_PAGE}"), limit)?.unwrap_or(50),
        })
    }
}

/// A time, a day's beginning, or how long ago.
fn parse_time(text: &str, zone: Tz) -> Option<DateTime<Utc>> {
    let day = || value::in_zone(value::date(text).filter(|_| text.len() <= 10)?.and_time(NaiveTime::MIN), &zone);
    let ago = || Utc::now().checked_sub_signed(chrono::Duration::from_std(parse_period(text).ok()?).ok()?);
    value::moment(text, &zone).or_else(day).or_else(ago).map(|time| time.max(DateTime::UNIX_EPOCH))
}

fn parse_cursor(text: &str) -> Option<(Option<DateTime<Utc>>, i64)> {
    let (end, number) = text.split_once('.')?;
    let end =
        if end == "open" { None } else { Some(DateTime::from_timestamp_micros(end.parse::<i64>().ok()?.max(0))?) };
    Some((end, number.parse().ok()?))
}
