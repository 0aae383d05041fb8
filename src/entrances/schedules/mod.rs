//! Schedules send a stored RTR, start a workflow, or expect a load, at set times. Each is a TOML file in `schedules/`.
//!
//! Each tick makes a task whose correlation id is the schedule's name and the time. So every node may try to submit it,
//! and only one succeeds.

mod clock;
mod cron_text;
mod definition;
mod request;
mod tick;

use std::path::PathBuf;

use chrono::{DateTime, Utc};
use include_dir::Dir;

pub use clock::Clock;
pub use request::Stored;

use crate::delivery::profiles::Profiles;
use crate::platform::calendar::{BusinessDay, Calendars, DateRule};
use crate::platform::definitions::{self, Problems};
use crate::platform::home::{Home, REPLY_FOLDER};
use crate::platform::users::Role;
use crate::workflows::Definitions;
use crate::workflows::expectation::ExpectedLoad;
use crate::workflows::notify::Destination;
use definition::Definition;

pub struct Schedule {
    pub name: String,
    pub clock: Clock,
    rule: DateRule,
    pub action: Action,
}

pub enum Action {
    Send { request: Stored, role: Role },
    Expect { load: ExpectedLoad, endpoint: Option<String> },
}

pub struct Schedules(Vec<Schedule>);

impl Schedules {
    pub fn load(home: &Home, zone: chrono_tz::Tz, calendars: &Calendars, problems: &mut Problems) -> Self {
        let (folder, mut schedules) = (folder(home), Vec::new());
        for (name, definition) in definitions::load::<Definition>(&Dir::new("", &[]), &folder, problems) {
            let place = format!("{}/{name}.toml", folder.display());
            let mut report = |problem: String| problems.add(&place, problem);
            if name.len() > 150 || name.contains(|each: char| each == '\\' || each.is_control()) {
                report("its name begins the ids of its tasks, so it has at most 150 bytes and no backslash".into());
            }
            match definition.into_schedule(name, &folder, zone, calendars) {
                Ok(schedule) => schedules.push(schedule),
                Err(found) => found.into_iter().for_each(report),
            }
        }
        Self(schedules)
    }

    pub fn all(&self) -> &[Schedule] {
        &self.0
    }

    /// Checks that each `notify` names an endpoint. A wrong name would otherwise show only when a load is missed.
    pub fn check_endpoints(&self, profiles: &Profiles, problems: &mut Problems) {
        for Schedule { name, action, .. } in &self.0 {
            if let Action::Expect { endpoint: Some(endpoint), .. } = action
                && !profiles.endpoints.contains_key(endpoint)
            {
                let place = format!("{}/{name}.toml", folder(&profiles.home).display());
                problems.add(place, format!("notify: eaglegate.toml has no [endpoints.{endpoint}]"));
            }
        }
    }
}

impl Schedule {
    /// The correlation id of a tick's task.
    pub fn task_id(&self, tick: DateTime<Utc>) -> String {
        format!("{}_{}", self.name, tick.format("%Y%m%dT%H%M%SZ"))
    }

    pub fn last_task_id(&self) -> Option<String> {
        self.clock.ticks_until(Utc::now()).next().map(|tick| self.task_id(tick))
    }

    fn day_of(&self, tick: DateTime<Utc>, definitions: &Definitions) -> BusinessDay {
        BusinessDay::new(tick, definitions.time_zone, definitions.calendars.default.clone()).under(&self.rule)
    }

    fn owner(&self) -> String {
        format!("schedule:{}", self.name)
    }

    fn destination(&self, profiles: &Profiles) -> Destination {
        match &self.action {
            Action::Expect { endpoint: Some(name), .. } if profiles.is_callback(name) => {
                Destination::Callback(name.clone())
            }
            Action::Expect { endpoint: Some(name), .. } => Destination::Endpoint(name.clone(), None),
            _ => Destination::Folder(REPLY_FOLDER.into()),
        }
    }
}

fn folder(home: &Home) -> PathBuf {
    home.root().join("schedules")
}
