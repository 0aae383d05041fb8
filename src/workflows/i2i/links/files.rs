//! Which `.inc` files there are, and which settings in them are ours.

use anyhow::bail;

use super::{Link, LinkName, Route, Side, is_for, last, parsed, profiles};
use crate::delivery::profiles::{Profiles, Sink};
use crate::formats::eagleml::value;
use crate::platform::home::Home;
use crate::workflows::i2i::inc::{Reader, Rules};

pub const GENERAL: [&str; 2] = ["w_config.inc", "eagle_ml-2-0_custom_cm/w_config_custom.inc"];
pub(super) const MAPS: [&str; 2] = ["eagle_ml-2-0_custom_cm/i2i_spokes_map.inc", "customer/i2i_spokes_map.inc"];

const SETTINGS: [&str; 26] = [
    "W_I2I_IS_HUB",
    "W_I2I_IS_SPOKE",
    "w_i2i_ca_file",
    "w_i2i_deadline",
    "w_i2i_delivery_stream",
    "w_i2i_from_folder",
    "w_i2i_ftp_control_location",
    "w_i2i_ftp_data_location",
    "w_i2i_ftp_encrypted",
    "w_i2i_ftp_pass",
    "w_i2i_ftp_reply_location",
    "w_i2i_ftp_url",
    "w_i2i_ftp_user",
    "w_i2i_mixed_delivery",
    "w_i2i_resend_after",
    "w_i2i_spoke_data_sources",
    "w_i2i_spoke_entity_list",
    "w_i2i_spoke_user",
    "w_i2i_spoke_xref_id_type_list",
    "w_i2i_spoke_xref_id_type_output",
    "w_i2i_to_folder",
    "w_i2i_web_service_encrypted",
    "w_i2i_web_service_pass",
    "w_i2i_web_service_retry_count",
    "w_i2i_web_service_url",
    "w_i2i_web_service_user",
];

const OTHER_NAMES: [(&str, &str); 5] = [
    ("w_i2i_spoke_enitity_list", "w_i2i_spoke_entity_list"),
    ("varSpokeFTPURL", "w_i2i_ftp_url"),
    ("varSpokeFTPUser", "w_i2i_ftp_user"),
    ("varSpokeFTPPass", "w_i2i_ftp_pass"),
    ("varSpokeFTPFolderForRemoteTSR", "w_i2i_ftp_reply_location"),
];

pub(super) fn current_name(written: &str) -> Option<&'static str> {
    let mut names = OTHER_NAMES.into_iter().chain(SETTINGS.map(|name| (name, name)));
    names.find(|(name, _)| name.eq_ignore_ascii_case(written)).map(|(_, current)| current)
}

pub(super) fn of_side(side: Side) -> &'static str {
    match side {
        Side::Hub => "customer/i2i_config_hub.inc",
        Side::Spoke => "customer/i2i_config_spoke.inc",
    }
}

pub(super) fn read(home: &Home, side: Side) -> anyhow::Result<Rules> {
    let files = [GENERAL.as_slice(), &[of_side(side)], &MAPS].concat();
    let rules = Reader::new(&home.rules(), &|word| current_name(word).is_some()).files(&files)?;
    // Eagle has more settings than we do, so only a near miss is a mistake. A misspelt filter would send too much.
    let all = rules.assignments.iter().chain(rules.blocks.iter().flat_map(|block| &block.assignments));
    for unknown in all.filter(|assignment| current_name(&assignment.name).is_none()) {
        let written = format!("{:.100}", unknown.name).to_ascii_lowercase();
        if let Some(meant) =
            SETTINGS.iter().find(|name| strsim::osa_distance(&written, &name.to_ascii_lowercase()) <= 2)
        {
            bail!("{}: {} is unknown. Did you mean {meant}?", unknown.place, unknown.name);
        }
    }
    Ok(rules)
}

/// Whether the files say that this environment is on that side.
pub fn flag_in_files(home: &Home, side: Side) -> anyhow::Result<bool> {
    let is_flag = |word: &str| word.eq_ignore_ascii_case(side.flag());
    let rules = Reader::new(&home.rules(), &is_flag).files(&[GENERAL[0], GENERAL[1], of_side(side)])?;
    let flag = last(rules.assignments.iter(), side.flag()).filter(|flag| !flag.value.trim().is_empty());
    flag.map_or(Ok(false), |flag| parsed(flag, "YES or NO", value::flag))
}

/// Whether a block of another SID than our `region` has this LinkId.
pub fn is_to_a_spoke(home: &Home, link_id: &str, region: &str) -> anyhow::Result<bool> {
    let blocks = Reader::new(&home.rules(), &|_| false).files(&MAPS)?.blocks;
    Ok(blocks.iter().any(|block| block.link_id.as_deref() == Some(link_id) && !is_for(block, Some(region))))
}

/// All that is wrong with the files and profiles. Missing settings show only in a run, as they depend on its direction.
pub fn problems(profiles: &Profiles) -> Vec<String> {
    let home = &profiles.home;
    let mut checks: Vec<anyhow::Result<()>> =
        profiles::names(home).iter().map(|name| profiles::read(home, name, &|_| true).map(drop)).collect();
    for side in [Side::Hub, Side::Spoke] {
        checks.push(flag_in_files(home, side).map(drop));
        let blocks = read(home, side).map(|rules| rules.blocks).unwrap_or_default();
        let links = blocks.into_iter().map(|block| (Some(block.sid), block.link_id)).chain([(None, None)]);
        checks.extend(links.map(|(sid, link_id)| Link::read(home, &LinkName { side, sid, link_id })?.check(profiles)));
    }
    let problems = checks.into_iter().filter_map(Result::err).map(|problem| format!("{problem:#}"));
    problems.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// Where the links of this environment lead, each place once. A link that has one of the [`problems`] is left out.
pub fn sinks(profiles: &Profiles, region: &str) -> Vec<(String, Sink)> {
    let (home, mut sinks) = (&profiles.home, Vec::<(String, Sink)>::new());
    for side in [Side::Hub, Side::Spoke].into_iter().filter(|side| flag_in_files(home, *side).unwrap_or(false)) {
        let mut blocks = read(home, side).map(|rules| rules.blocks).unwrap_or_default();
        blocks.retain(|block| side == Side::Hub || is_for(block, Some(region)));
        let own = (side == Side::Spoke).then(|| (region.to_owned(), None));
        for (sid, link_id) in blocks.into_iter().map(|block| (block.sid, block.link_id)).chain(own) {
            let link = Link::read(home, &LinkName { side, sid: Some(sid.clone()), link_id });
            for sink in link.and_then(|link| link.route(profiles)).into_iter().flat_map(Route::sinks) {
                if sinks.iter().all(|(_, known)| known.endpoint != sink.endpoint) {
                    sinks.push((format!("the i2i link of {sid}, {}", sink.endpoint.location("")), sink));
                }
            }
        }
    }
    sinks
}
