//! The parameters that say where a task's ACK and TSR go, apart from the reply to the call.

use super::draft::Draft;
use super::ids;
use crate::eagleml::{Acknowledgement, Code, Reason, value};
use crate::home::REPLY_FOLDER;
use crate::queue::{Identity, NewTask};
use crate::workflow::Job;
use crate::workflow::notify::{self, Destination, Notify};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum When {
    #[default]
    Always,
    Never,
    OnFailure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    File,
    None,
    Remote,
}

const METHODS: [(&str, Method); 6] = [
    ("FILE", Method::File),
    ("FTP", Method::Remote),
    ("WS", Method::Remote),
    ("JMS", Method::Remote),
    ("MQ", Method::Remote),
    ("NONE", Method::None),
];

pub(super) struct Notifications {
    when: When,
    acknowledgement: Option<Destination>,
    status: Option<Destination>,
}

impl Notifications {
    /// Those of a file whose parameters are not known.
    pub fn for_file() -> Self {
        let replies = Some(Destination::Folder(REPLY_FOLDER.into()));
        Self { when: When::Always, acknowledgement: replies.clone(), status: replies }
    }

    pub fn take(draft: &mut Draft<'_>) -> Self {
        let when = take_when(draft, "SendNotification");
        // A load is one task here, so this has no child task to speak for.
        take_when(draft, "LoadSendNotification");
        Self {
            when,
            acknowledgement: take_destination(draft, "ACKDeliveryMethod", "CustomAckLocation"),
            status: take_destination(draft, "ReplyDeliveryMethod", "CustomReplyLocation"),
        }
    }

    /// The tasks that deliver them. One task delivers both to one place, so that the ACK is there first.
    pub fn tasks(&self, identity: &Identity, acknowledgement: &Acknowledgement) -> Vec<NewTask> {
        let is_wanted = self.when == When::Always || (self.when == When::OnFailure && acknowledgement.is_negative);
        let for_ack = self.acknowledgement.clone().filter(|_| is_wanted);
        let for_status = self.status.clone().filter(|_| self.when != When::Never && !acknowledgement.is_negative);
        let deliveries =
            if for_ack == for_status { vec![(for_ack, for_status)] } else { vec![(for_ack, None), (None, for_status)] };
        let tasks = deliveries.into_iter().filter(|delivery| *delivery != (None, None)).map(|(for_ack, status)| {
            let id = &acknowledgement.task.correlation_id;
            let notify = Notify {
                stem: if ids::problem(id).is_none() {
                    id.clone()
                } else {
                    format!("{}_{}", ids::file_stem(id), value::token())
                },
                acknowledgement: for_ack.map(|destination| (destination, acknowledgement.clone())),
                status,
                only_on_failure: self.when == When::OnFailure,
            };
            notify_task(identity, notify)
        });
        tasks.collect()
    }
}

pub(super) fn notify_task(identity: &Identity, notify: Notify) -> NewTask {
    NewTask {
        identity: Identity { from_client: false, ..identity.clone() },
        entry_stream: notify::STREAM.into(),
        stream: notify::STREAM.into(),
        follows_parent: true,
        job: Job::Notify(notify).to_json(),
        ..NewTask::default()
    }
}

fn take_when(draft: &mut Draft<'_>, name: &'static str) -> When {
    let Some(given) = draft.parameters.take(name) else { return When::Always };
    let choices = [("ALWAYS", When::Always), ("NEVER", When::Never), ("ONFAILURE", When::OnFailure)];
    let as_flag = value::flag(given).map(|yes| if yes { When::Always } else { When::Never });
    as_flag.or_else(|| draft.parameters.choose(name, given, &choices)).unwrap_or_default()
}

fn take_destination(
    draft: &mut Draft<'_>,
    method_name: &'static str,
    location_name: &'static str,
) -> Option<Destination> {
    let default = if draft.dropped.is_some() { Method::File } else { Method::None };
    match draft.parameters.choice(method_name, &METHODS).unwrap_or(default) {
        Method::File => Some(Destination::Folder(draft.folder(location_name).unwrap_or_else(|| REPLY_FOLDER.into()))),
        Method::None => {
            if draft.parameters.take(location_name).is_some() {
                let text = format!("{location_name} has no effect while {method_name} is NONE.");
                draft.parameters.reasons.push(Reason::warning(Code::BadParameter, text));
            }
            None
        }
        Method::Remote => {
            draft.parameters.take(location_name);
            draft.parameters.refuse(Code::NotOffered, format!("{method_name} can only be FILE or NONE so far."));
            (default == Method::File).then(|| Destination::Folder(REPLY_FOLDER.into()))
        }
    }
}
