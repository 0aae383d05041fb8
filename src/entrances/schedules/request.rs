//! Makes the RTR that a schedule sends, and tries it without sending it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::Utc;

use super::{Action, Schedule, Schedules, folder};
use crate::formats::eagleml::{Kind, Message, Parameter};
use crate::formats::limits::Limits;
use crate::formats::soap::{self, Envelope};
use crate::formats::xml::Reader;
use crate::platform::calendar::{BusinessDay, placeholders};
use crate::platform::definitions::Problems;
use crate::platform::users::{Role, User};
use crate::workflows::request::{Dropped, Request, plan};
use crate::workflows::{Context, Definitions, streams};

#[derive(Clone)]
pub enum Stored {
    File(PathBuf),
    /// The name of a workflow, which is started without parameters.
    Workflow(String),
}

impl Stored {
    /// Returns the RTR for one tick. It reads a file, and so blocks.
    pub(super) fn read(
        &self,
        id: &str,
        day: &BusinessDay,
        limits: &Limits,
        bulk: &mut impl Write,
    ) -> Result<Message, String> {
        let mut message = match self {
            Self::File(file) => read_file(file, limits, bulk)?,
            Self::Workflow(name) => Message {
                parameters: vec![Parameter { name: "WorkflowName".into(), value: name.clone() }],
                ..Message::default()
            },
        };
        message.correlation_id = Some(id.into());
        for parameter in message.parameters.iter_mut().filter(|parameter| !parameter.is_secret()) {
            parameter.value = placeholders::fill(&parameter.value, day.date(), |_| None);
        }
        Ok(message)
    }
}

pub(super) fn read_file(file: &Path, limits: &Limits, bulk: &mut impl Write) -> Result<Message, String> {
    let problem = |cause: &dyn std::fmt::Display| format!("{}: {cause}", file.display());
    let content = std::fs::File::open(file).map(std::io::BufReader::new).map_err(|error| problem(&error))?;
    let request = soap::Request::read(&mut Reader::new(content, None, limits), &mut Envelope::default(), &mut (), bulk);
    let message = request.map_err(|error| problem(&error))?.message;
    if message.kind() == Kind::RunTask { Ok(message) } else { Err(problem(&"it is not a RunTaskRequest")) }
}

impl Schedule {
    /// A scheduled request counts as a file that was dropped in the inbound folder.
    pub(super) fn sender(&self, id: &str, role: Role) -> (User, Dropped) {
        let dropped = Dropped { stream: streams::CONTROL.into(), token: id.into(), name: self.name.clone() };
        (User { name: self.owner(), role }, dropped)
    }

    /// Returns the reasons for which the request of the next tick would be refused.
    async fn refusals(
        &self,
        stored: &Stored,
        role: Role,
        context: &Arc<Context>,
        definitions: &Arc<Definitions>,
    ) -> Vec<String> {
        let tick = self.clock.next(Utc::now()).unwrap_or_default();
        let (id, day) = (self.task_id(tick), self.day_of(tick, definitions));
        let message = match stored.read(&id, &day, &context.arrivals.limits, &mut std::io::sink()) {
            Ok(message) => message,
            Err(problem) => return vec![problem],
        };
        let (sender, dropped) = self.sender(&id, role);
        let request = Request::new(context, definitions, None, &message, &sender);
        plan::refusals(Request { dropped: Some(&dropped), day, ..request }).await
    }
}

impl Schedules {
    /// Puts each scheduled request through the checks that it will meet at its tick.
    pub async fn rehearse(&self, context: &Arc<Context>, definitions: &Arc<Definitions>, problems: &mut Problems) {
        for schedule in self.all() {
            let Action::Send { request, role } = &schedule.action else { continue };
            let place = format!("{}/{}.toml", folder(&context.home).display(), schedule.name);
            let key = if let Stored::File(_) = request { "send" } else { "workflow" };
            for refusal in schedule.refusals(request, *role, context, definitions).await {
                problems.add(&place, format!("{key}: it would be refused. {refusal}"));
            }
        }
    }
}
