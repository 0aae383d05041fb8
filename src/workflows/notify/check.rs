//! The parameters that say where a task's ACK and TSR go, apart from the reply to the call.

use super::draft::Draft;
use super::i2i::WayBack;
use super::ids;
use crate::formats::eagleml::{Acknowledgement, Code, Reason, value};
use crate::platform::home::{REPLY_FOLDER, relative_parts};
use crate::queue::{Identity, NewTask};
use crate::workflows::Job;
use crate::workflows::notify::{self, Destination, Notify};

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
    Callback,
    /// The name of the endpoint, and the key of its `cfg` that a custom location sets.
    Endpoint(&'static str, &'static str),
}

const METHODS: [(&str, Method); 6] = [
    ("FILE", Method::File),
    ("FTP", Method::Endpoint("ftp", "location")),
    ("WS", Method::Callback),
    ("JMS", Method::Endpoint("jms", "queue")),
    ("MQ", Method::Endpoint("mq", "queue")),
    ("NONE", Method::None),
];

#[derive(Default)]
pub(super) struct Notifications {
    /// Stands in for the others.
    pub way_back: Option<WayBack>,
    when: When,
    acknowledgement: Option<Destination>,
    status: Option<Destination>,
}

impl Notifications {
    /// Those of a file whose parameters are not known.
    pub fn for_file() -> Self {
        let replies = Some(Destination::Folder(REPLY_FOLDER.into()));
        Self { way_back: None, when: When::Always, acknowledgement: replies.clone(), status: replies }
    }

    pub async fn take(draft: &mut Draft<'_>) -> Self {
        let when = take_when(draft, "SendNotification");
        // A load is one task here, so this has no child task to speak for.
        take_when(draft, "LoadSendNotification");
        Self {
            way_back: None,
            when,
            acknowledgement: take_destination(draft, "ACKDeliveryMethod", "CustomAckLocation").await,
            status: take_destination(draft, "ReplyDeliveryMethod", "CustomReplyLocation").await,
        }
    }

    /// The tasks that deliver them. One task delivers both to one place, so that the ACK is there first.
    pub fn tasks(&self, identity: &Identity, acknowledgement: &Acknowledgement) -> Vec<NewTask> {
        if let Some(way_back) = &self.way_back {
            return vec![way_back.task(identity, acknowledgement)];
        }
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
    NewTask { follows_parent: true, ..Job::Notify(notify).task_for(identity, notify::STREAM) }
}

fn take_when(draft: &mut Draft<'_>, name: &'static str) -> When {
    let Some(given) = draft.parameters.take(name) else { return When::Always };
    let choices = [("ALWAYS", When::Always), ("NEVER", When::Never), ("ONFAILURE", When::OnFailure)];
    let as_flag = value::flag(given).map(|yes| if yes { When::Always } else { When::Never });
    as_flag.or_else(|| draft.parameters.choose(name, given, &choices)).unwrap_or_default()
}

async fn take_destination(
    draft: &mut Draft<'_>,
    method_name: &'static str,
    location_name: &'static str,
) -> Option<Destination> {
    let context = &draft.gateway.context;
    let callback = draft.message.header.reply_to.as_deref().filter(|name| context.profiles.is_callback(name));
    let in_folder = draft.dropped.map(|_| Destination::Folder(REPLY_FOLDER.into()));
    let default = if callback.is_some() {
        Method::Callback
    } else if in_folder.is_some() {
        Method::File
    } else {
        Method::None
    };
    let method = draft.parameters.choice(method_name, &METHODS).unwrap_or(default);
    if method == Method::File {
        return Some(Destination::Folder(
            draft.folder(location_name, Some(REPLY_FOLDER)).unwrap_or_else(|| REPLY_FOLDER.into()),
        ));
    }
    let location = draft.parameters.take(location_name);
    let destination = match (method, location) {
        (Method::Callback, _) => match location.or(callback).filter(|name| context.profiles.is_callback(name)) {
            Some(name) => Ok(Destination::Callback(name.into())),
            None => Err(format!("replyTo or {location_name} must name an endpoint of the type HTTP in eaglegate.toml")),
        },
        (Method::Endpoint(name, key), _) => match location.map(relative_parts).transpose() {
            Ok(parts) => Ok(Destination::Endpoint(name.into(), parts.map(|parts| (key.into(), parts.join("/"))))),
            Err(problem) => Err(format!("{location_name} is not a relative name: {problem}")),
        },
        (_, Some(_)) => {
            let text = format!("{location_name} has no effect while {method_name} is NONE.");
            draft.parameters.reasons.push(Reason::warning(Code::BadParameter, text));
            return None;
        }
        (_, None) => return None,
    };
    let problem = match destination {
        Ok(destination) => match destination.sink(context).await {
            Ok(_) => return Some(destination),
            Err(fault) => fault.to_string(),
        },
        Err(problem) => problem,
    };
    draft.parameters.refuse(Code::BadParameter, format!("{method_name} cannot be used: {problem}."));
    in_folder
}
