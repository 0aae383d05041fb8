//! Checks a search as an operator has typed it, and runs it.

use chrono::{DateTime, NaiveTime, Utc};
use chrono_tz::Tz;
use clap::ValueEnum;
use serde::Deserialize;
use sqlx::PgPool;

use super::TaskView;
use crate::formats::eagleml::value;
use crate::platform::definitions::parse_period;
use crate::platform::users::{Role, User};
use crate::queue::End;
use crate::queue::history::{self, StateFilter, TaskDetails};
use crate::workflows::streams::Streams;

const MAX_PAGE: usize = 1_000;

/// A search as it was typed. An empty field matches every task.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    pub id: String,
    pub status: String,
    pub stream: String,
    pub since: String,
    pub until: String,
    pub limit: String,
    /// The value of `next` in the previous page.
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

impl StatusFilter {
    /// The value of `status` in a URL.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InProgress => "in_progress",
            Self::Retrying => "retrying",
            Self::Failed => "failed",
            Self::Success => "success",
            Self::NoData => "no_data",
            Self::Refused => "refused",
        }
    }

    fn states(self) -> StateFilter {
        match self {
            Self::InProgress => StateFilter::Unfinished,
            Self::Retrying => StateFilter::Retrying,
            Self::Failed => StateFilter::Finished(End::Failed),
            Self::Success => StateFilter::Finished(End::Succeeded),
            Self::NoData => StateFilter::Finished(End::NoData),
            // A refused message has no task. It leaves only the notification that told its sender.
            Self::Refused => StateFilter::WithoutParent,
        }
    }
}

/// A query that has been checked.
pub struct Search(history::Search);

pub struct Page {
    pub tasks: Vec<TaskView>,
    /// The value of `after` for the next page, if there is one.
    pub next: Option<String>,
}

impl Search {
    /// The error says which field is wrong, and which values it takes.
    pub fn new(query: &Query, user: &User, streams: &Streams, zone: Tz) -> Result<Self, String> {
        fn field<T>(text: &str, rule: &str, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>, String> {
            let given = Some(text.trim()).filter(|text| !text.is_empty());
            given.map(|text| read(text).ok_or_else(|| format!("{text:.200?} is not {rule}"))).transpose()
        }
        let time =
            |text| field(text, "a time such as 12h, 2026-03-02 or 2026-03-02 06:00", |text| parse_time(text, zone));
        let stream = Some(query.stream.trim()).filter(|name| !name.is_empty()).map(|name| streams.resolve(name));
        let status =
            |text: &str| StatusFilter::from_str(&text.replace(['-', ' '], "_"), true).ok().map(StatusFilter::states);
        let limit = |text: &str| text.parse().ok().filter(|limit| (1..=MAX_PAGE).contains(limit));
        let until = (time(&query.until)?, i64::MAX);
        Ok(Self(history::Search {
            id_prefix: field(&query.id, "the beginning of an id", |id| (!id.contains('\0')).then(|| id.to_owned()))?,
            state: field(&query.status, "one of in_progress, retrying, failed, success, no_data and refused", status)?,
            stream: stream.transpose()?.map(str::to_owned),
            owner: (!user.role.includes(Role::Read)).then(|| user.name.clone()),
            since: time(&query.since)?,
            after: field(&query.after, "the next of a page", parse_cursor)?.unwrap_or(until),
            limit: field(&query.limit, &format!("a limit from 1 to {MAX_PAGE}"), limit)?.unwrap_or(50),
        }))
    }

    pub(crate) async fn run(&self, pool: &PgPool) -> sqlx::Result<Page> {
        let (tasks, has_more) = self.0.run(pool).await?;
        let next = tasks.last().filter(|_| has_more).map(cursor_after);
        Ok(Page { tasks: tasks.into_iter().map(TaskView).collect(), next })
    }
}

/// Reads a time, a date that stands for the start of its day, or a period that stands for so long ago.
fn parse_time(text: &str, zone: Tz) -> Option<DateTime<Utc>> {
    let day = || value::in_zone(value::date(text).filter(|_| text.len() <= 10)?.and_time(NaiveTime::MIN), &zone);
    let ago = || Utc::now().checked_sub_signed(chrono::Duration::from_std(parse_period(text).ok()?).ok()?);
    value::moment(text, &zone).or_else(day).or_else(ago).map(|time| time.max(DateTime::UNIX_EPOCH))
}

fn cursor_after(task: &TaskDetails) -> String {
    let end = task.finished_at.map_or_else(|| "open".into(), |end| end.timestamp_micros().to_string());
    format!("{end}.{}", task.status.id)
}

fn parse_cursor(text: &str) -> Option<(Option<DateTime<Utc>>, i64)> {
    let (end, number) = text.split_once('.')?;
    let end =
        if end == "open" { None } else { Some(DateTime::from_timestamp_micros(end.parse::<i64>().ok()?.max(0))?) };
    Some((end, number.parse().ok()?))
}
