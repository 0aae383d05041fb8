//! Schedules send a stored RTR, or expect a load, at set times. Each is a TOML file in `schedules/`.
//!
//! Each tick makes a task whose correlation id is the schedule's name and the time. So every node may try to submit it,
//! and only one succeeds.

mod clock;
mod tick;

use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, Utc};
use include_dir::Dir;
use serde::Deserialize;

pub use clock::Clock;

use crate::delivery::profiles::Profiles;
use crate::formats::eagleml::{Kind, Message};
use crate::formats::limits::Limits;
use crate::formats::soap::{Envelope, Request};
use crate::formats::xml::Reader;
use crate::platform::definitions::{self, Problems};
use crate::platform::home::{Home, REPLY_FOLDER};
use crate::platform::users::Role;
use crate::workflows::notify::Destination;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Definition {
    cron: Option<String>,
    #[serde(deserialize_with = "definitions::time_zone")]
    time_zone: Option<chrono_tz::Tz>,
    send: Option<String>,
    role: Option<Role>,
    expect: Option<String>,
    #[serde(deserialize_with = "definitions::period")]
    within: Option<Duration>,
    notify: Option<String>,
}

pub struct Schedule {
    pub name: String,
    pub clock: Clock,
    pub action: Action,
}

pub enum Action {
    Send { file: PathBuf, role: Role },
    Expect { load: String, within: Duration, endpoint: Option<String> },
}

pub struct Schedules(Vec<Schedule>);

impl Schedules {
    pub fn load(home: &Home, zone: chrono_tz::Tz, problems: &mut Problems) -> Self {
        let (folder, mut schedules) = (folder(home), Vec::new());
        for (name, definition) in definitions::load::<Definition>(&Dir::new("", &[]), &folder, problems) {
            let place = format!("{}/{name}.toml", folder.display());
            let mut report = |problem: String| problems.add(&place, problem);
            if name.len() > 150 || name.contains(|each: char| each == '\\' || each.is_control()) {
                report("its name begins the ids of its tasks, so it has at most 150 bytes and no backslash".into());
            }
            let clock = definition.clock(zone).map_err(&mut report);
            if let (Ok(clock), Ok(action)) = (clock, definition.action(&folder).map_err(report)) {
                schedules.push(Schedule { name, clock, action });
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

impl Definition {
    fn clock(&self, zone: chrono_tz::Tz) -> Result<Clock, String> {
        let cron = self.cron.as_deref().ok_or("cron is missing. Write such as cron = \"30 6 * * MON-FRI\"")?;
        Clock::new(cron, self.time_zone.unwrap_or(zone)).map_err(|problem| format!("cron {cron:?}: {problem}"))
    }

    fn action(self, folder: &Path) -> Result<Action, String> {
        match self {
            Self { send: Some(name), role, expect: None, within: None, notify: None, .. } => {
                let file = folder.join(name.trim().replace('\\', "/"));
                read_request(&file, &Limits::default(), &mut std::io::sink())
                    .map_err(|problem| format!("send: {problem}"))?;
                Ok(Action::Send { file, role: role.unwrap_or(Role::Submit) })
            }
            Self { expect: Some(load), within, notify, send: None, role: None, .. } => {
                let load = Some(load.trim().to_owned()).filter(|load| !load.is_empty() && !load.contains('\0'));
                let within = within.filter(|within| (1..=400 * 86_400).contains(&within.as_secs()));
                Ok(Action::Expect {
                    load: load.ok_or("expect is the file name or the correlationId of a load")?,
                    // `within` is required, or a load that was late for one tick would count for the next.
                    within: within.ok_or("within says how long before the tick the load may come, from 1s to 400d")?,
                    endpoint: notify.map(|name| name.trim().into()),
                })
            }
            _ => Err("a schedule has either send, perhaps with role, or expect and within, perhaps with notify".into()),
        }
    }
}

fn folder(home: &Home) -> PathBuf {
    home.root().join("schedules")
}

fn read_request(file: &Path, limits: &Limits, bulk: &mut impl std::io::Write) -> Result<Message, String> {
    let problem = |cause: &dyn std::fmt::Display| format!("{}: {cause}", file.display());
    let content = std::fs::File::open(file).map(std::io::BufReader::new).map_err(|error| problem(&error))?;
    let request = Request::read(&mut Reader::new(content, None, limits), &mut Envelope::default(), &mut (), bulk);
    let message = request.map_err(|error| problem(&error))?.message;
    if message.kind() == Kind::RunTask { Ok(message) } else { Err(problem(&"it is not a RunTaskRequest")) }
}
