//! Reads the file of a schedule.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use super::request::read_file;
use super::{Action, Clock, Schedule, Stored};
use crate::formats::limits::Limits;
use crate::platform::calendar::{Calendars, Shift, placeholders};
use crate::platform::definitions;
use crate::platform::users::Role;
use crate::workflows::expectation::ExpectedLoad;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Definition {
    cron: Option<String>,
    #[serde(deserialize_with = "definitions::time_zone")]
    time_zone: Option<chrono_tz::Tz>,
    calendar: Option<String>,
    business_date: Option<Shift>,
    send: Option<String>,
    workflow: Option<String>,
    role: Option<Role>,
    expect: Option<String>,
    #[serde(deserialize_with = "definitions::period")]
    within: Option<Duration>,
    notify: Option<String>,
}

impl Definition {
    /// `zone` is that of the settings. Returns all problems.
    pub fn into_schedule(
        self,
        name: String,
        folder: &Path,
        zone: chrono_tz::Tz,
        calendars: &Calendars,
    ) -> Result<Schedule, Vec<String>> {
        let zone = self.time_zone.unwrap_or(zone);
        let rule = calendars.rule(self.calendar.as_deref(), Some(zone), self.business_date);
        let clock = match self.cron.as_deref() {
            Some(cron) => Clock::new(cron, zone)
                .and_then(|clock| clock.on_business_days(rule.clone().unwrap_or_default().calendar))
                .map_err(|problem| format!("cron {cron:?}: {problem}")),
            None => Err("cron is missing. Write such as cron = \"30 6 * * MON-FRI\"".into()),
        };
        match (clock, rule, self.action(folder)) {
            (Ok(clock), Ok(rule), Ok(action)) => Ok(Schedule { name, clock, rule, action }),
            (clock, rule, action) => Err([clock.err(), rule.err(), action.err()].into_iter().flatten().collect()),
        }
    }

    fn action(self, folder: &Path) -> Result<Action, String> {
        let role = self.role.unwrap_or(Role::Submit);
        match self {
            Self { send: Some(name), workflow: None, expect: None, within: None, notify: None, .. } => {
                let file = folder.join(name.replace('\\', "/"));
                read_file(&file, &Limits::default(), &mut std::io::sink())
                    .map_err(|problem| format!("send: {problem}"))?;
                Ok(Action::Send { request: Stored::File(file), role })
            }
            Self { workflow: Some(name), send: None, expect: None, within: None, notify: None, .. } => {
                Ok(Action::Send { request: Stored::Workflow(name), role })
            }
            Self { expect: Some(template), within, notify, send: None, workflow: None, role: None, .. } => {
                placeholders::check(&template, std::iter::empty()).map_err(|problem| format!("expect: {problem}"))?;
                Ok(Action::Expect { load: ExpectedLoad::new(template, within)?, endpoint: notify })
            }
            _ => Err(
                "a schedule has either send or workflow, perhaps with role, or expect, perhaps with within and notify"
                    .into(),
            ),
        }
    }
}
