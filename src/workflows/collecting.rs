//! The definition of a stream that collects a partner's files: its keys `files`, `since` and `after`, and what it refers to.

use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use super::streams::Stream;
use super::{Definitions, WORKFLOWS};
use crate::delivery::pgp::Keyring;
use crate::formats::eagleml::value;
use crate::platform::calendar::placeholders;
use crate::platform::definitions::{parse_period, suggestion};
use crate::platform::home::relative_parts;

/// The key `files`. `{businessDate}` in it fits any date, so that a late file is not left behind.
pub struct Names<'a> {
    template: &'a str,
    /// This is all there is to a pattern without a date, or with only a part of one.
    of_today: WildMatch,
    has_date: bool,
}

impl<'a> Names<'a> {
    pub fn of(stream: &'a Stream, definitions: &Definitions) -> Self {
        let template = stream.files.as_deref().unwrap_or("*");
        Self {
            template,
            of_today: Self::on(template, definitions.today().date()),
            has_date: placeholders::has_date(template),
        }
    }

    pub fn fit(&self, name: &str) -> bool {
        self.of_today.matches(name) || self.business_date(name).is_some()
    }

    /// The date that stands in the name in place of `{businessDate}`.
    pub fn business_date(&self, name: &str) -> Option<NaiveDate> {
        let fits = |date: &NaiveDate| Self::on(self.template, *date).matches(name);
        self.has_date.then(|| placeholders::dates_in(name, self.template).find(fits))?
    }

    fn on(template: &str, date: NaiveDate) -> WildMatch {
        WildMatch::new_case_insensitive(&placeholders::fill(template, date, |_| None))
    }
}

/// Which files a stream takes of those that are there when it begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Since {
    All,
    Day(NaiveDate),
    /// It counts back from the stream's first poll.
    Period(Duration),
}

impl Default for Since {
    fn default() -> Self {
        Self::Period(Duration::from_secs(86_400))
    }
}

impl TryFrom<Value> for Since {
    type Error = &'static str;

    fn try_from(given: Value) -> Result<Self, Self::Error> {
        // A TOML date without quotes arrives as a table with one text.
        let given = given.as_object().and_then(|date| date.values().next()).unwrap_or(&given);
        let text = given.as_str().map_or_else(|| given.to_string(), str::to_owned);
        let all = text.eq_ignore_ascii_case("all").then_some(Self::All);
        let since =
            all.or_else(|| value::date(&text).map(Self::Day)).or_else(|| parse_period(&text).ok().map(Self::Period));
        since.ok_or("write a period such as 7d, a date such as 2026-03-02, or all")
    }
}

impl Since {
    /// The time before which a file is too old for a stream that began at `began_at`.
    pub fn cutoff(self, began_at: DateTime<Utc>, zone: Tz) -> DateTime<Utc> {
        let cutoff = match self {
            Self::All => None,
            Self::Day(day) => value::in_zone(day.and_time(NaiveTime::MIN), &zone),
            Self::Period(period) => TimeDelta::from_std(period).ok().and_then(|back| began_at.checked_sub_signed(back)),
        };
        cutoff.unwrap_or(DateTime::<Utc>::MIN_UTC)
    }
}

/// What becomes of the partner's file once its task is committed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum After {
    #[default]
    Keep,
    Delete,
    /// Holds a folder under the endpoint's location.
    Move(String),
}

impl TryFrom<String> for After {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (verb, folder) = text.split_once(':').unwrap_or((&text, ""));
        match (verb.trim().to_ascii_lowercase().as_str(), relative_parts(folder.trim()).as_deref()) {
            ("keep", Ok([])) => Ok(Self::Keep),
            ("delete", Ok([])) => Ok(Self::Delete),
            ("move", Ok(parts @ [_, ..])) => Ok(Self::Move(parts.join("/"))),
            ("move", Err(problem)) => Err(format!("the folder must lie under the endpoint's location, but {problem}")),
            _ => Err("write keep, delete, or move: and a folder, as in move:done".into()),
        }
    }
}

/// Finds the keys and workflows that streams name, but that do not exist.
pub(crate) fn problems(definitions: &Definitions, keyring: &Keyring) -> Vec<String> {
    let (mut problems, workflows) =
        (Vec::new(), WORKFLOWS.iter().map(|workflow| workflow.name).chain(definitions.workflows.names()));
    for stream in definitions.streams.collecting() {
        if let Some(Err(problem)) = stream.signed_by.as_ref().map(|signer| keyring.check_name(signer)) {
            problems.push(format!("stream {}: signed_by: {problem:#}", stream.name));
        }
        if let Some(name) = &stream.workflow
            && !workflows.clone().any(|known| known.eq_ignore_ascii_case(name))
        {
            let hint = suggestion(name, workflows.clone());
            problems.push(format!("stream {}: the workflow {name:.200} is unknown.{hint}", stream.name));
        }
    }
    problems
}
