//! Checks the RTR that starts a run. It finds the run's profile, the side that this environment is on, and the link.

use std::sync::Arc;

use anyhow::{Context as _, ensure};

use super::choice::{self, RecordChoice};
use super::{SID, SPOKES_LINK_ID, check_delivery_stream, read_links, require_link};
use crate::formats::eagleml::{Code, Kind, Message, Parameter, Reason, value};
use crate::platform::home::Home;
use crate::platform::users::Role;
use crate::workflows::i2i::links::{self, Link, LinkName, Side};
use crate::workflows::i2i::{Exchange, Pull, Push};
use crate::workflows::request::{Checked, Request, Workflow};
use crate::workflows::{Definitions, Job, extract, load};

pub static WORKFLOW: Workflow = Workflow { name: "eagle_wrf_i2i", check: |request| Box::pin(check(request)) };

const DELIVERY_STREAM: &str = "i2iRTRDeliveryStream";
const SIDES: [Side; 2] = [Side::Hub, Side::Spoke];

/// What a request says in `W_I2I_IS_HUB` and `W_I2I_IS_SPOKE`, in the order of [`SIDES`].
struct SideFlags {
    in_rtr: [Option<bool>; 2],
    in_rtr_or_profile: [Option<bool>; 2],
}

/// The parameters of the profile that a message names, if it starts i2i. Other messages have no defaults.
pub async fn default_parameters(definitions: &Arc<Definitions>, message: &Message) -> Result<Vec<Parameter>, Reason> {
    let profile = message.parameter("ProfileName");
    let is_i2i = match message.parameter("WorkflowName") {
        Some(workflow) => workflow.eq_ignore_ascii_case(WORKFLOW.name),
        None => {
            profile.is_some()
                && message.parameter("ActionType").is_none_or(|action| action.eq_ignore_ascii_case("EXECUTE"))
        }
    };
    if !is_i2i || message.kind() != Kind::RunTask {
        return Ok(Vec::new());
    }
    let name = profile.unwrap_or(links::profiles::DEFAULT).to_owned();
    let is_known = |word: &str| {
        let own = [SID, "LinkId", DELIVERY_STREAM, Side::Hub.flag(), Side::Spoke.flag()];
        choice::parameter_names().chain(own).any(|name| name.eq_ignore_ascii_case(word))
    };
    let read = definitions.with_profiles(move |profiles| links::profiles::read(&profiles.home, &name, &is_known)).await;
    let mut defaults = read.map_err(|fault| Reason::error(Code::BadProfile, format!("{fault}.")))?;
    defaults.retain(|each| !each.name.eq_ignore_ascii_case("WorkflowName"));
    defaults.push(Parameter { name: "WorkflowName".into(), value: WORKFLOW.name.into() });
    Ok(defaults)
}

async fn check(request: &mut Request<'_>) -> Checked {
    if request.sender.role != Role::Spoke {
        request.require(Role::Submit, "start i2i")?;
    }
    request.parameters.take("ProfileName");
    let [sid, link_id, stream] =
        [SID, "LinkId", DELIVERY_STREAM].map(|name| request.parameters.take(name).map(str::to_owned));
    let (flags, region, has_own_stream) =
        (take_side_flags(request), request.definitions.region.clone(), stream.is_some());
    let linked = read_links(request, move |profiles| {
        let side = side(&profiles.home, flags, sid.is_some(), link_id.as_deref(), &region)?;
        ensure!(side == Side::Spoke || sid.is_some() || link_id.is_some(), "A run on the hub needs SpokeSID or LinkId");
        let is_ours = sid.as_ref().is_none_or(|sid| sid.eq_ignore_ascii_case(&region));
        ensure!(
            side == Side::Hub || is_ours,
            "This spoke's SID is its region, {region}. Leave SpokeSID out, or set W_I2I_IS_HUB"
        );
        let sid = if side == Side::Hub { sid } else { Some(region) };
        let link = Link::read(&profiles.home, &LinkName { side, sid, link_id })?;
        let stream = stream.map_or_else(|| link.route(profiles).map(|route| route.stream), Ok)?;
        let is_complete = link.for_requests(profiles, &stream).map(drop);
        Ok((link, stream, is_complete))
    });
    let linked = linked.await;
    if let Some((link, ..)) = linked.as_ref().filter(|_| request.sender.role == Role::Spoke) {
        require_link(request.sender, link)?;
    }
    let choice = RecordChoice::take(request, linked.as_ref().map(|(link, ..)| link));
    request.refuse_unknown_parameters();
    let Some((Link { name: link, .. }, stream, is_complete)) = linked else { return Ok(None) };
    let setting = if has_own_stream { DELIVERY_STREAM } else { "w_i2i_delivery_stream" };
    if check_delivery_stream(request, setting, &stream)
        && let Err(problem) = is_complete
    {
        request.parameters.refuse(Code::BadLink, format!("{problem:#}."));
    }

    let sid = link.sid.clone().unwrap_or_default();
    let workflow = if link.side == Side::Hub { load::WORKFLOW.name } else { extract::WORKFLOW.name };
    let parameters = [("ActionType", "EXECUTE"), ("WorkflowName", workflow), (SID, &sid)]
        .map(|(name, value)| (name.into(), value.into()));
    let mut exchange =
        Exchange { link, stream, parameters: parameters.into(), archive: None, expires_at: request.expiry() };
    if exchange.link.side == Side::Hub {
        let extract = choice.into_extract(request, &sid, None).await?;
        return Ok(Some(Job::Push(Box::new(Push { extract, exchange }))));
    }
    exchange.parameters.extend(choice.to_parameters());
    exchange.parameters.extend(exchange.link.link_id.clone().map(|id| (SPOKES_LINK_ID.into(), id)));
    Ok(Some(Job::Pull(Box::new(Pull { exchange, notes: request.notes() }))))
}

fn take_side_flags(request: &mut Request<'_>) -> SideFlags {
    let in_rtr_or_profile = SIDES.map(|side| {
        let given = request.parameters.take_in_any_case(side.flag()).filter(|text| !text.is_empty())?;
        value::flag(given).or_else(|| request.parameters.choose(side.flag(), given, &[("YES", true), ("NO", false)]))
    });
    let in_rtr = SIDES.map(|side| request.message.parameter(side.flag()).and_then(value::flag));
    SideFlags { in_rtr, in_rtr_or_profile }
}

/// Finds whether this environment acts as hub or as spoke. The RTR decides, or else its profile, or else the `.inc`
/// files. Once a side is found, the files of the other side are not read.
fn side(home: &Home, flags: SideFlags, has_sid: bool, link_id: Option<&str>, region: &str) -> anyhow::Result<Side> {
    let is_for_a_spoke = has_sid || link_id.map(|id| links::is_to_a_spoke(home, id, region)).transpose()? == Some(true);
    let sides = if is_for_a_spoke { [Side::Hub, Side::Spoke] } else { [Side::Spoke, Side::Hub] };
    let levels = [flags.in_rtr, flags.in_rtr_or_profile];
    let given = levels.iter().find_map(|level| sides.into_iter().find(|side| level[*side as usize] == Some(true)));
    let mut open = sides.into_iter().filter(|side| flags.in_rtr_or_profile[*side as usize].is_none());
    let in_files =
        || open.find_map(|side| links::flag_in_files(home, side).map(|is_set| is_set.then_some(side)).transpose());
    given.map(Ok).or_else(in_files).context(
        "This environment is neither hub nor spoke. Set W_I2I_IS_HUB in customer/i2i_config_hub.inc, \
         or W_I2I_IS_SPOKE in customer/i2i_config_spoke.inc",
    )?
}
