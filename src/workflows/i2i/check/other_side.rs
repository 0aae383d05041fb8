//! What the other side sends: a spoke's request for an extract, a hub's archive, and the TSR of either.

use super::{SID, SPOKES_LINK_ID};
use crate::formats::eagleml::{Acknowledgement, Code, Reason, Reply};
use crate::gateway::draft::Draft;
use crate::gateway::{Denied, Dropped, Gateway};
use crate::platform::payloads::Spool;
use crate::platform::users::{Role, User};
use crate::queue::{Identity, NewTask, Refusal};
use crate::records::Positions;
use crate::workflows::Job;
use crate::workflows::i2i::links::{Handover, Link, LinkName, Side};
use crate::workflows::i2i::{Answer, Answered, FromHub, HANDOVER, MARKS, Serve};
use crate::workflows::load::Load;
use crate::workflows::streams::Handler;

/// The default of the setting `region`, which names no spoke in particular.
const UNNAMED: &str = "local";

/// Where the answer to an RTR from a folder or a queue goes. Our own settings say that, and never the message.
pub(in crate::gateway) struct WayBack {
    link: LinkName,
    stream: String,
}

impl WayBack {
    pub fn task(&self, identity: &Identity, acknowledgement: &Acknowledgement) -> NewTask {
        let answer = Answer { link: self.link.clone(), acknowledgement: acknowledgement.clone() };
        NewTask { follows_parent: true, ..Job::Answer(Box::new(answer)).task_for(identity, &self.stream) }
    }
}

impl Gateway {
    pub(in crate::gateway) fn is_from_endpoint(&self, dropped: Option<&Dropped>) -> bool {
        dropped
            .and_then(|file| self.streams.named(&file.stream))
            .is_some_and(|stream| stream.handler() == Handler::Receive)
    }

    /// Keeps a TSR for the task that waits for it. One that is repeated, late or unasked for changes nothing.
    pub(in crate::gateway) async fn accept_reply(
        &self,
        reply: Reply,
        bulk: Spool,
        sender: &User,
        stream: &str,
    ) -> Result<Acknowledgement, Denied> {
        let taken = Acknowledgement::new(reply.task().clone(), Vec::new());
        let has_data = reply.wants_data();
        let Some((job, key)) = Answered::of(reply) else { return Ok(taken) };
        let payload = if has_data { Some(bulk.keep().await?) } else { None };
        let correlation_id = format!("{:.200}", taken.task.correlation_id);
        let identity = Identity { correlation_id, owner: sender.name.clone(), ..Identity::default() };
        let task = NewTask { payload: payload.clone(), keys: vec![key], ..job.task_for(&identity, stream) };
        let refusal = self.queue.submit(task).await.err();
        // After a commit whose answer was lost, the task may exist and need its payload.
        if let (Some(payload), Some(Refusal::Conflict(_) | Refusal::Full)) = (&payload, &refusal) {
            self.context.arrivals.payloads.discard(payload);
        }
        match refusal {
            None | Some(Refusal::Conflict(_)) => Ok(taken),
            Some(refusal) => Err(refusal.into()),
        }
    }
}

impl Draft<'_> {
    /// On the hub.
    pub(in crate::gateway) async fn serve_spoke(&mut self, ignored: &[String]) -> Result<Option<Job>, Denied> {
        // Being named in a spoke's block must not let a user read records whose role only sends them.
        if self.sender.role == Role::Load && self.dropped.is_none() {
            self.require(Role::Spoke, "pull")?;
        }
        let [sid, link_id, spokes_link_id] =
            [SID, "LinkId", SPOKES_LINK_ID].map(|name| self.parameters.take(name).map(str::to_owned));
        let link = self.linked(move |profiles| {
            let read = |link_id: Option<String>| {
                Link::read(&profiles.home, &LinkName { side: Side::Hub, sid: sid.clone(), link_id })
            };
            anyhow::ensure!(sid.is_some() || link_id.is_some(), "SpokeSID is empty");
            spokes_link_id
                .filter(|_| link_id.is_none())
                .and_then(|id| read(Some(id)).ok())
                .map_or_else(|| read(link_id), Ok)
        });
        let link = link.await;
        let permitted = link.as_ref().map(|link| self.require_link(link)).transpose();
        let link = link.filter(|_| permitted.is_ok());
        self.find_way_back(Side::Hub, link.as_ref()).await;
        permitted?;

        let (choice, reached) = (self.choice(link.as_ref()), self.positions());
        let asked = self.parameters.choice(HANDOVER, &Handover::ALL).unwrap_or(Handover::Http);
        self.parameters.report_unknown(ignored, |text| Reason::error(Code::UnknownParameter, text));
        let Some(link) = link else { return Ok(None) };
        let name = link.name.clone();
        let handover = self.linked(move |profiles| match asked {
            _ if link.route(profiles)?.is_mixed => Ok(Handover::Inline),
            Handover::Ftp => link.for_archives(profiles).map(|_| asked),
            _ => Ok(asked),
        });
        let Some(handover) = handover.await else { return Ok(None) };
        let extract = self.extract_for(name.sid.as_deref().unwrap_or_default(), choice, Some(reached)).await?;
        Ok(Some(Job::Serve(Box::new(Serve { extract, link: name, handover }))))
    }

    /// On a spoke.
    pub(in crate::gateway) async fn load_from_hub(&mut self, ignored: &[String]) -> Result<Option<Job>, Denied> {
        let (region, sender) = (self.gateway.context.region.clone(), self.sender.name.clone());
        if let Some(sid) =
            self.parameters.take(SID).filter(|sid| region != UNNAMED && !sid.eq_ignore_ascii_case(&region))
        {
            self.parameters.refuse(
                Code::BadLink,
                format!("The archive is for SpokeSID {sid:.200}, but the region in eaglegate.toml is {region}."),
            );
        }
        let linked = self.linked(move |profiles| {
            let own = Link::of_user(&profiles.home, Side::Spoke, &sender)?;
            let is_ours = own.name.sid.as_ref().is_some_and(|sid| sid.eq_ignore_ascii_case(&region));
            let link = if is_ours {
                own
            } else {
                Link::read(&profiles.home, &LinkName { side: Side::Spoke, sid: Some(region), link_id: None })?
            };
            Ok((link.route(profiles)?.archive_folder.is_some(), link))
        });
        let Some((has_ftp, link)) = linked.await else { return Ok(None) };
        self.find_way_back(Side::Spoke, Some(&link)).await;
        if !link.is_open_to(&self.sender.name) {
            self.require(Role::Load, "load")?;
        }
        let (input, positions) = (self.input(Some(link.name.clone()).filter(|_| has_ftp)).await, self.positions());
        self.parameters.report_unknown(ignored, |text| Reason::warning(Code::UnknownParameter, text));
        let from_hub = Some(Box::new(FromHub { link: link.name, positions, extract: None }));
        Ok(input.map(|input| Job::Load(Load { input, warnings: self.parameters.reasons.clone(), from_hub })))
    }

    pub(super) fn require_link(&self, link: &Link) -> Result<(), Denied> {
        if self.sender.role == Role::Admin || link.name.side == Side::Hub && link.is_open_to(&self.sender.name) {
            return Ok(());
        }
        let (user, sid) = (&self.sender.name, link.name.sid.as_deref().unwrap_or_default());
        Err(Denied::Forbidden(format!(
            "{user} may not use SpokeSID {sid}; w_i2i_spoke_user in its block of i2i_spokes_map.inc says who may"
        )))
    }

    fn positions(&mut self) -> Positions {
        self.parameters.parsed(MARKS, "as the hub has written it", Positions::parse).unwrap_or_default()
    }

    /// A sender that has named no link of its own is answered by the first that it does have.
    async fn find_way_back(&mut self, side: Side, link: Option<&Link>) {
        if !self.gateway.is_from_endpoint(self.dropped) {
            return;
        }
        let (name, sender) = (link.map(|link| link.name.clone()), self.sender.name.clone());
        let way_back = self.linked(move |profiles| {
            let link = name.map_or_else(
                || Link::of_user(&profiles.home, side, &sender),
                |name| Link::read(&profiles.home, &name),
            )?;
            let stream = link.route(profiles)?.stream;
            link.for_replies(profiles, &stream).map(|_| WayBack { link: link.name, stream })
        });
        self.way_back =
            way_back.await.filter(|way| self.check_delivery_stream("w_i2i_delivery_stream", &way.stream).is_some());
    }
}
