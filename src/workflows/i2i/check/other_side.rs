//! The RTRs that the other side sends: a spoke's request for an extract, and a hub's archive to load.

use super::choice::RecordChoice;
use super::{SID, SPOKES_LINK_ID, check_delivery_stream, read_links, require_link};
use crate::formats::eagleml::Code;
use crate::platform::users::Role;
use crate::records::RemoteMarks;
use crate::workflows::i2i::links::{ArchiveDelivery, Link, LinkName, Side};
use crate::workflows::i2i::{ARCHIVE_DELIVERY, Answer, FromHub, MARKS, Serve};
use crate::workflows::input::Input;
use crate::workflows::load::{self, Load};
use crate::workflows::request::{Check, Checked, Parameters, Request, Workflow};
use crate::workflows::{Job, extract};

/// The default of the setting `region`, which names no spoke in particular.
const UNNAMED: &str = "local";

/// The other side asks for an ordinary load or extract, and names the link. Such a request gets the checks of i2i.
pub(in crate::workflows) fn replacement_check(workflow: &Workflow, parameters: &Parameters<'_>) -> Option<Check> {
    if *workflow == load::WORKFLOW && parameters.has(SID) {
        Some(|request| Box::pin(load_from_hub(request)))
    } else if *workflow == extract::WORKFLOW && (parameters.has(SID) || parameters.has("LinkId")) {
        Some(|request| Box::pin(serve_spoke(request)))
    } else {
        None
    }
}

/// On the hub, checks a spoke's request for an extract.
async fn serve_spoke(request: &mut Request<'_>) -> Checked {
    // A user with the role load may only send records. Being named in a spoke's block must not let it read them.
    if request.sender.role == Role::Load && request.dropped.is_none() {
        request.require(Role::Spoke, "pull")?;
    }
    let [sid, link_id, spokes_link_id] =
        [SID, "LinkId", SPOKES_LINK_ID].map(|name| request.parameters.take(name).map(str::to_owned));
    let link = read_links(request, move |profiles| {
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
    let permitted = link.as_ref().map(|link| require_link(request.sender, link)).transpose();
    let link = link.filter(|_| permitted.is_ok());
    set_reply_route(request, Side::Hub, link.as_ref()).await;
    permitted?;

    let (choice, reached) = (RecordChoice::take(request, link.as_ref()), take_marks(request));
    let asked = request.parameters.choice(ARCHIVE_DELIVERY, &ArchiveDelivery::ALL).unwrap_or(ArchiveDelivery::Http);
    request.refuse_unknown_parameters();
    let Some(link) = link else { return Ok(None) };
    let name = link.name.clone();
    let archive_delivery = read_links(request, move |profiles| match asked {
        _ if link.route(profiles)?.is_mixed => Ok(ArchiveDelivery::Inline),
        ArchiveDelivery::Ftp => link.for_archives(profiles).map(|_| asked),
        _ => Ok(asked),
    });
    let Some(archive_delivery) = archive_delivery.await else { return Ok(None) };
    let extract = choice.into_extract(request, name.sid.as_deref().unwrap_or_default(), Some(reached)).await?;
    Ok(Some(Job::Serve(Box::new(Serve { extract, link: name, archive_delivery }))))
}

/// On a spoke, checks the hub's request to load an archive.
async fn load_from_hub(request: &mut Request<'_>) -> Checked {
    let (region, sender) = (request.definitions.region.clone(), request.sender.name.clone());
    if let Some(sid) =
        request.parameters.take(SID).filter(|sid| region != UNNAMED && !sid.eq_ignore_ascii_case(&region))
    {
        request.parameters.refuse(
            Code::BadLink,
            format!("The archive is for SpokeSID {sid:.200}, but the region in eaglegate.toml is {region}."),
        );
    }
    let linked = read_links(request, move |profiles| {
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
    set_reply_route(request, Side::Spoke, Some(&link)).await;
    if !link.is_open_to(&request.sender.name) {
        request.require(Role::Load, "load")?;
    }
    let input = Input::take_with_server(request, has_ftp.then(|| link.name.clone())).await;
    let marks = take_marks(request);
    request.warn_of_unknown_parameters();
    let hook = Some(Box::new(FromHub { link: link.name, marks, extract: None }));
    Ok(input.map(|input| Job::Load(Load { input, notes: request.notes(), hook, ..Load::default() })))
}

fn take_marks(request: &mut Request<'_>) -> RemoteMarks {
    request.parameters.parsed(MARKS, "as the hub has written it", RemoteMarks::parse).unwrap_or_default()
}

/// Decides where the answer to an RTR from a folder or a queue goes. Our own settings say that, never the message.
///
/// A sender that has not named a link of its own is answered over the first link that it does have.
async fn set_reply_route(request: &mut Request<'_>, side: Side, link: Option<&Link>) {
    if !request.dropped.is_some_and(|file| file.is_from_endpoint(&request.definitions.streams)) {
        return;
    }
    let (name, sender) = (link.map(|link| link.name.clone()), request.sender.name.clone());
    let found = read_links(request, move |profiles| {
        let link = name
            .map_or_else(|| Link::of_user(&profiles.home, side, &sender), |name| Link::read(&profiles.home, &name))?;
        let stream = link.route(profiles)?.stream;
        link.for_replies(profiles, &stream).map(|_| (link.name, stream))
    });
    if let Some((link, stream)) = found.await
        && check_delivery_stream(request, "w_i2i_delivery_stream", &stream)
    {
        request.reply_route = Some(Answer::reply_route(link, stream));
    }
}
