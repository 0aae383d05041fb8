//! Decides which endpoints are told of a concern, and when.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::concern::{Concern, Source};
use crate::formats::eagleml::value::token;
use crate::queue::NewTask;
use crate::workflows::Definitions;
use crate::workflows::alert::{Alert, Occasion, Wording, quoted};

/// The pauses between the alerts about one concern, as multiples of a rule's `repeat_after`. The last goes on applying.
const PAUSES: [u32; 3] = [1, 3, 12];
/// A new rule is told of the tasks that went wrong this recently, and of all conditions.
const STILL_NEWS: TimeDelta = TimeDelta::hours(1);

/// What one endpoint has been told of a concern.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Told {
    /// The number of alerts that have told of trouble.
    alerts: usize,
    /// The concern's count, or the urgency of a condition, in the last of them.
    level: u64,
    at: DateTime<Utc>,
    /// The endpoint has heard of the trouble, and not yet of its end.
    is_raised: bool,
    last_id: Option<String>,
}

impl Told {
    /// Call this when a concern that had ended begins to count anew.
    pub fn forget_count(&mut self) {
        self.level = 0;
    }

    fn is_due(&self, level: u64, repeat_after: Duration, now: DateTime<Utc>) -> bool {
        // The first relapse after a recovery is told at once.
        let pauses = self.alerts.saturating_sub(usize::from(!self.is_raised));
        let pause = pauses.checked_sub(1).map(|place| repeat_after * PAUSES[place.min(PAUSES.len() - 1)]);
        level > self.level && pause.is_none_or(|pause| now >= self.at + pause)
    }
}

impl Concern {
    /// Returns the tasks of the alerts that are due, and notes them as told.
    pub(super) fn tell(&mut self, definitions: &Definitions, now: DateTime<Utc>) -> Vec<NewTask> {
        let level = if let Source::Condition(urgency) = self.latest.source { urgency } else { self.count };
        let mut due = Vec::new();
        for (endpoint, repeat_after) in self.endpoints(definitions) {
            if !self.told.contains_key(endpoint) && now - self.last_found_at > STILL_NEWS {
                continue;
            }
            let mut told = self.told.get(endpoint).cloned().unwrap_or_default();
            let occasion = match self.end {
                None if !told.is_due(level, repeat_after, now) => continue,
                None if told.is_raised && !self.is_condition() => Occasion::Repeated,
                None => Occasion::Raised,
                Some(end) if end.is_recovery && told.is_raised => Occasion::Recovered,
                Some(_) => continue,
            };
            told.is_raised = occasion != Occasion::Recovered;
            if told.is_raised {
                (told.alerts, told.level, told.at) = (told.alerts + 1, level, now);
            }
            let id = alert_id();
            due.push(self.alert(endpoint, occasion, told.last_id.replace(id.clone())).into_task(id));
            self.told.insert(endpoint.into(), told);
        }
        due
    }

    /// The endpoints whose rules cover the concern, each with its shortest `repeat_after`.
    fn endpoints<'a>(&self, definitions: &'a Definitions) -> BTreeMap<&'a str, Duration> {
        let (found, mut endpoints) = (&self.latest, BTreeMap::<&str, Duration>::new());
        for rule in
            definitions.alerts.iter().filter(|rule| rule.covers(found.topic, &found.streams, &definitions.streams))
        {
            for name in rule.to.iter().filter(|name| Some(*name) != found.silent_endpoint.as_ref()) {
                let shortest = endpoints.entry(name).or_insert(rule.repeat_after);
                *shortest = rule.repeat_after.min(*shortest);
            }
        }
        endpoints
    }

    fn alert(&self, endpoint: &str, occasion: Occasion, after: Option<String>) -> Alert {
        let (found, mut wording) = (&self.latest, self.latest.wording.clone());
        if occasion == Occasion::Recovered {
            // Of several tasks, the latest may be one that was cancelled, so it is not said to have succeeded.
            let what = match self.count {
                1 => found.recovery.clone(),
                count => format!("All {count} tasks with one cause are settled. The latest was: {}", wording.what),
            };
            wording = Wording { what, why: String::new(), advice: String::new(), ..wording };
        }
        Alert {
            endpoint: endpoint.into(),
            occasion,
            topic: Some(found.topic),
            streams: found.streams.clone(),
            count: self.count,
            since: self.since,
            wording,
            after,
            is_about_alerts: found.is_about_alerts,
        }
    }
}

/// Returns a test alert for each endpoint that a rule names, or only for the endpoint `only`.
pub fn test_alerts(
    definitions: &Definitions,
    only: Option<&str>,
    user: &str,
) -> Result<Vec<(String, NewTask)>, String> {
    let named: BTreeSet<&String> = definitions.alerts.iter().flat_map(|rule| &rule.to).collect();
    let test = |endpoint: &String| {
        let wording = Wording {
            what: format!("This is a test alert from {}", quoted(user)),
            advice: "Nothing, if the link below opens the console. If it does not, set `console_url`.".into(),
            page: "/console/overview".into(),
            ..Wording::default()
        };
        let alert = Alert {
            endpoint: endpoint.clone(),
            occasion: Occasion::Test,
            topic: None,
            streams: Vec::new(),
            count: 1,
            since: Utc::now(),
            wording,
            after: None,
            is_about_alerts: true,
        };
        (endpoint.clone(), alert.into_task(alert_id()))
    };
    let tests: Vec<_> = named.into_iter().filter(|name| only.is_none_or(|only| only == *name)).map(test).collect();
    if tests.is_empty() {
        let which = only.map(|name| format!(" has to = \"{name:.200}\"")).unwrap_or_else(|| " is in force".into());
        return Err(format!("no rule in [[alerts]]{which}. Add one to eaglegate.toml, and run `eaglegate reload`"));
    }
    Ok(tests)
}

fn alert_id() -> String {
    format!("ALERT_{}", token())
}
