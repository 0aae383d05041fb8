//! `eagle_wrf_i2i`: its profile, the role that this environment plays, and its link.

use anyhow::{Context as _, ensure};

use super::{SID, SPOKES_LINK_ID, WORKFLOW, choice};
use crate::formats::eagleml::{Code, Kind, Message, Parameter, Reason, value};
use crate::gateway::draft::Draft;
use crate::gateway::{Denied, Gateway};
use crate::platform::home::Home;
use crate::platform::users::Role;
use crate::workflows::Job;
use crate::workflows::i2i::links::{self, Link, LinkName, Side};
use crate::workflows::i2i::{Exchange, Pull, Push};

const DELIVERY_STREAM: &str = "i2iRTRDeliveryStream";
const SIDES: [Side; 2] = [Side::Hub, Side::Spoke];

/// What the RTR, and then its profile, say of each of the two roles.
type Flags = [[Option<bool>; 2]; 2];

impl Gateway {
    /// The default parameters of a message, which only one that starts i2i has.
    pub(in crate::gateway) async fn profile_of(&self, message: &Message) -> Result<Vec<Parameter>, Reason> {
        let profile = message.parameter("ProfileName");
        let is_i2i = match message.parameter("WorkflowName") {
            Some(workflow) => workflow.eq_ignore_ascii_case(WORKFLOW),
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
        let read =
            self.context.configured(move |profiles| links::profiles::read(&profiles.home, &name, &is_known)).await;
        let mut defaults = read.map_err(|fault| Reason::error(Code::BadProfile, format!("{fault}.")))?;
        defaults.retain(|each| !each.name.eq_ignore_ascii_case("WorkflowName"));
        defaults.push(Parameter { name: "WorkflowName".into(), value: WORKFLOW.into() });
        Ok(defaults)
    }
}

impl Draft<'_> {
    pub(in crate::gateway) async fn start_i2i(&mut self, ignored: &[String]) -> Result<Option<Job>, Denied> {
        if self.sender.role != Role::Spoke {
            self.require(Role::Submit, "start i2i")?;
        }
        self.parameters.take("ProfileName");
        let [sid, link_id, stream] =
            [SID, "LinkId", DELIVERY_STREAM].map(|name| self.parameters.take(name).map(str::to_owned));
        let (flags, region, has_own_stream) = (self.flags(), self.gateway.context.region.clone(), stream.is_some());
        let linked = self.linked(move |profiles| {
            let side = side(&profiles.home, flags, sid.is_some(), link_id.as_deref(), &region)?;
            ensure!(
                side == Side::Spoke || sid.is_some() || link_id.is_some(),
                "A run on the hub needs SpokeSID or LinkId"
            );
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
        if let Some((link, ..)) = linked.as_ref().filter(|_| self.sender.role == Role::Spoke) {
            self.require_link(link)?;
        }
        let choice = self.choice(linked.as_ref().map(|(link, ..)| link));
        self.parameters.report_unknown(ignored, |text| Reason::error(Code::UnknownParameter, text));
        let Some((Link { name: link, .. }, stream, is_complete)) = linked else { return Ok(None) };
        let setting = if has_own_stream { DELIVERY_STREAM } else { "w_i2i_delivery_stream" };
        if let (Some(()), Err(problem)) = (self.check_delivery_stream(setting, &stream), is_complete) {
            self.parameters.refuse(Code::BadLink, format!("{problem:#}."));
        }

        let sid = link.sid.clone().unwrap_or_default();
        let workflow = if link.side == Side::Hub { "eagle_wrf_generic_load" } else { "eagle_wrf_generic_extract" };
        let parameters = [("ActionType", "EXECUTE"), ("WorkflowName", workflow), (SID, &sid)]
            .map(|(name, value)| (name.into(), value.into()));
        let mut exchange =
            Exchange { link, stream, parameters: parameters.into(), archive: None, expires_at: self.expiry() };
        if exchange.link.side == Side::Hub {
            return Ok(Some(Job::Push(Box::new(Push {
                extract: self.extract_for(&sid, choice, None).await?,
                exchange,
            }))));
        }
        exchange.parameters.extend(choice.to_parameters());
        exchange.parameters.extend(exchange.link.link_id.clone().map(|id| (SPOKES_LINK_ID.into(), id)));
        Ok(Some(Job::Pull(Box::new(Pull { exchange, notes: self.parameters.reasons.clone() }))))
    }

    fn flags(&mut self) -> Flags {
        let either = SIDES.map(|side| {
            let given = self.parameters.take_in_any_case(side.flag()).filter(|text| !text.is_empty())?;
            value::flag(given).or_else(|| self.parameters.choose(side.flag(), given, &[("YES", true), ("NO", false)]))
        });
        [SIDES.map(|side| self.message.parameter(side.flag()).and_then(value::flag)), either]
    }
}

/// The first of the RTR, the profile and the files that gives a role decides. The files of the other role stay unread.
fn side(home: &Home, flags: Flags, has_sid: bool, link_id: Option<&str>, region: &str) -> anyhow::Result<Side> {
    let is_for_a_spoke = has_sid || link_id.map(|id| links::is_to_a_spoke(home, id, region)).transpose()? == Some(true);
    let sides = if is_for_a_spoke { [Side::Hub, Side::Spoke] } else { [Side::Spoke, Side::Hub] };
    let given = flags.iter().find_map(|level| sides.into_iter().find(|side| level[*side as usize] == Some(true)));
    let mut open = sides.into_iter().filter(|side| flags[1][*side as usize].is_none());
    let in_files =
        || open.find_map(|side| links::flag_in_files(home, side).map(|is_set| is_set.then_some(side)).transpose());
    given.map(Ok).or_else(in_files).context(
        "This environment is neither hub nor spoke. Set W_I2I_IS_HUB in customer/i2i_config_hub.inc, \
         or W_I2I_IS_SPOKE in customer/i2i_config_spoke.inc",
    )?
}
