//! The parameters that say where a task's ACK and TSR are delivered, besides the reply to the call.

use super::{Destination, Notify};
use crate::formats::eagleml::{Acknowledgement, Code, Reason, value};
use crate::platform::home::{REPLY_FOLDER, relative_parts};
use crate::platform::users::Role;
use crate::queue::{Identity, NewTask};
use crate::workflows::request::{Request, ids};

/// Makes the task that delivers the ACK and the TSR, for a workflow that decides by itself where they go.
pub type ReplyRoute = Box<dyn Fn(&Identity, &Acknowledgement) -> NewTask + Send + Sync>;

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

const METHODS: [(&str, Method); 7] = [
    ("FILE", Method::File),
    ("FTP", Method::Endpoint("ftp", "location")),
    ("WS", Method::Callback),
    ("JMS", Method::Endpoint("jms", "queue")),
    ("MQ", Method::Endpoint("mq", "queue")),
    ("EMAIL", Method::Endpoint("email", "recipients")),
    ("NONE", Method::None),
];

#[derive(Default)]
pub struct Notifications {
    /// If this is set, it is used instead of the other fields.
    pub reply_route: Option<ReplyRoute>,
    when: When,
    acknowledgement: Option<Destination>,
    status: Option<Destination>,
}

impl Notifications {
    /// The notifications for a dropped file whose parameters do not count. Both go to the reply folder.
    pub fn for_file() -> Self {
        let replies = Some(Destination::Folder(REPLY_FOLDER.into()));
        Self { reply_route: None, when: When::Always, acknowledgement: replies.clone(), status: replies }
    }

    pub async fn take(request: &mut Request<'_>) -> Self {
        // A spoke has no say in where a reply goes.
        if request.sender.role == Role::Spoke {
            return if request.dropped.is_some() { Self::for_file() } else { Self::default() };
        }
        let when = take_when(request, "SendNotification");
        // Eagle applies this to the child task of a load. A load has none here, so the value is only checked.
        take_when(request, "LoadSendNotification");
        Self {
            reply_route: None,
            when,
            acknowledgement: take_destination(request, "ACKDeliveryMethod", "CustomAckLocation").await,
            status: take_destination(request, "ReplyDeliveryMethod", "CustomReplyLocation").await,
        }
    }

    /// The tasks that deliver the ACK and the TSR. If both go to one place they share a task, so that the ACK is first.
    pub fn tasks(&self, identity: &Identity, acknowledgement: &Acknowledgement) -> Vec<NewTask> {
        if let Some(reply_route) = &self.reply_route {
            return vec![reply_route(identity, acknowledgement)];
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
            notify.into_task(identity)
        });
        tasks.collect()
    }
}

fn take_when(request: &mut Request<'_>, name: &'static str) -> When {
    let Some(given) = request.parameters.take(name) else { return When::Always };
    let choices = [("ALWAYS", When::Always), ("NEVER", When::Never), ("ONFAILURE", When::OnFailure)];
    let as_flag = value::flag(given).map(|yes| if yes { When::Always } else { When::Never });
    as_flag.or_else(|| request.parameters.choose(name, given, &choices)).unwrap_or_default()
}

async fn take_destination(
    request: &mut Request<'_>,
    method_name: &'static str,
    location_name: &'static str,
) -> Option<Destination> {
    let definitions = request.definitions;
    let callback = request.message.header.reply_to.as_deref().filter(|name| definitions.profiles.is_callback(name));
    // Nobody waits in the reply folder for the answer to a collected file.
    let in_folder =
        request.dropped.filter(|_| request.collected_by().is_none()).map(|_| Destination::Folder(REPLY_FOLDER.into()));
    let default = if callback.is_some() {
        Method::Callback
    } else if in_folder.is_some() {
        Method::File
    } else {
        Method::None
    };
    let method = request.parameters.choice(method_name, &METHODS).unwrap_or(default);
    if method == Method::File {
        return Some(Destination::Folder(
            request.take_folder(location_name, Some(REPLY_FOLDER)).unwrap_or_else(|| REPLY_FOLDER.into()),
        ));
    }
    let location = request.parameters.take(location_name);
    let destination = match (method, location) {
        (Method::Callback, _) => match location.or(callback).filter(|name| definitions.profiles.is_callback(name)) {
            Some(name) => Ok(Destination::Callback(name.into())),
            None => Err(format!("replyTo or {location_name} must name an endpoint of the type HTTP in eaglegate.toml")),
        },
        (Method::Endpoint(name, key), _) => match location.map(relative_parts).transpose() {
            Ok(parts) => Ok(Destination::Endpoint(name.into(), parts.map(|parts| (key.into(), parts.join("/"))))),
            Err(problem) => Err(format!("{location_name} is not a relative name: {problem}")),
        },
        (_, Some(_)) => {
            let text = format!("{location_name} has no effect while {method_name} is NONE.");
            request.parameters.reasons.push(Reason::warning(Code::BadParameter, text));
            return None;
        }
        (_, None) => return None,
    };
    let problem = match destination {
        Ok(destination) => match destination.sink(request.context, definitions).await {
            Ok(_) => return Some(destination),
            Err(fault) => fault.to_string(),
        },
        Err(problem) => problem,
    };
    request.parameters.refuse(Code::BadParameter, format!("{method_name} cannot be used: {problem}."));
    in_folder
}
