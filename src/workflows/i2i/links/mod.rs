//! How this environment is linked to another for i2i. The `.inc` files are read at each use, so edits need no restart.

mod files;
pub mod profiles;
mod route;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};

pub use files::{GENERAL, flag_in_files, is_to_a_spoke, problems, sinks};
pub use route::{ArchiveDelivery, Route};

use crate::platform::definitions::sorted_items;
use crate::platform::home::Home;
use crate::workflows::i2i::inc::{Assignment, Block};

/// The side of a link that this environment is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Hub,
    Spoke,
}

impl Side {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Hub => "W_I2I_IS_HUB",
            Self::Spoke => "W_I2I_IS_SPOKE",
        }
    }
}

/// What a task stores to find its link again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkName {
    pub side: Side,
    pub sid: Option<String>,
    pub link_id: Option<String>,
}

/// The settings of one link: those of its side, then those of the spoke's block, then those of the LinkId's.
pub struct Link {
    pub name: LinkName,
    settings: Vec<Assignment>,
    /// The users who may use the SID. Only a `SPOKE` block can name them.
    users: Vec<String>,
}

impl Link {
    /// A hub needs a block for the SID. A spoke, which has only its own, does not.
    pub fn read(home: &Home, name: &LinkName) -> anyhow::Result<Self> {
        let rules = files::read(home, name.side)?;
        let link_id = name.link_id.as_deref();
        let sid = match link_id {
            Some(link_id) => Some(sid_of_link(&rules.blocks, name.sid.as_deref(), link_id)?),
            None => name.sid.as_deref(),
        };
        let own: Vec<&Block> = rules.blocks.iter().filter(|block| is_for(block, sid)).collect();
        let with_link =
            |wanted: Option<&str>| own.iter().filter(|block| block.link_id.as_deref() == wanted).collect::<Vec<_>>();
        let mut chosen = with_link(None);
        match (link_id, own.first()) {
            (Some(_), _) => chosen.extend(with_link(link_id)),
            (None, Some(first)) if chosen.is_empty() => {
                chosen = with_link(first.link_id.as_deref());
                ensure!(
                    chosen.len() == own.len(),
                    "SpokeSID {} has several links in {}; give LinkId",
                    first.sid,
                    files::MAPS[1]
                );
            }
            (None, None) if name.side == Side::Hub && sid.is_some() => {
                bail!("SpokeSID {:.200} has no <SPOKE> block in {}", sid.unwrap_or_default(), files::MAPS.join(" or "))
            }
            _ => {}
        }
        let settings =
            rules.assignments.iter().chain(chosen.iter().flat_map(|block| &block.assignments)).cloned().collect();
        let users =
            users(chosen.iter().map(|block| **block)).or_else(|| users(own.iter().copied())).unwrap_or_default();
        // The SID is spelt as in the map, so that a spoke has the same delta marks however a request spells it.
        let sid = own.first().map(|block| block.sid.as_str()).or(sid).map(str::to_owned);
        Ok(Self { name: LinkName { sid, ..name.clone() }, settings, users })
    }

    /// The link of the first block that names this user. Without such a block, it has only the settings of the side.
    pub fn of_user(home: &Home, side: Side, user: &str) -> anyhow::Result<Self> {
        let blocks = files::read(home, side)?.blocks;
        let named = |block: &&Block| users([*block].into_iter()).is_some_and(|users| includes_user(&users, user));
        let (sid, link_id) = blocks.iter().find(named).map(|block| (block.sid.clone(), block.link_id.clone())).unzip();
        Self::read(home, &LinkName { side, sid, link_id: link_id.flatten() })
    }

    pub fn is_open_to(&self, user: &str) -> bool {
        includes_user(&self.users, user)
    }

    /// Reads a filter. An empty one is an error, because ignoring it would send too much.
    pub fn list(&self, name: &str) -> anyhow::Result<Option<Vec<String>>> {
        let Some(assignment) = last(self.settings.iter(), name) else { return Ok(None) };
        let items = sorted_items(&assignment.value);
        ensure!(
            !items.is_empty(),
            "{}: {} is empty. Give it a value, or leave it out",
            assignment.place,
            assignment.name
        );
        Ok(Some(items))
    }

    /// An empty value counts as none.
    fn setting(&self, name: &str) -> Option<&Assignment> {
        last(self.settings.iter(), name).filter(|assignment| !assignment.value.trim().is_empty())
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.setting(name).map(|assignment| assignment.value.trim())
    }

    fn required(&self, name: &str) -> anyhow::Result<&Assignment> {
        self.setting(name).with_context(|| {
            let block = self.name.sid.as_ref().map(|sid| format!(", or in the block of {sid} in {}", files::MAPS[1]));
            format!("{name} is missing. Set it in {}{}", files::of_side(self.name.side), block.unwrap_or_default())
        })
    }

    fn parsed<T>(&self, name: &str, form: &str, parse: impl FnOnce(&str) -> Option<T>) -> anyhow::Result<Option<T>> {
        self.setting(name).map(|assignment| parsed(assignment, form, parse)).transpose()
    }
}

fn parsed<T>(assignment: &Assignment, form: &str, parse: impl FnOnce(&str) -> Option<T>) -> anyhow::Result<T> {
    parse(assignment.value.trim()).with_context(|| format!("{}: {} must be {form}", assignment.place, assignment.name))
}

fn last<'a>(assignments: impl DoubleEndedIterator<Item = &'a Assignment>, name: &str) -> Option<&'a Assignment> {
    assignments.rev().find(|assignment| files::current_name(&assignment.name) == Some(name))
}

fn is_for(block: &Block, sid: Option<&str>) -> bool {
    sid.is_some_and(|sid| block.sid.eq_ignore_ascii_case(sid))
}

fn sid_of_link<'a>(blocks: &'a [Block], sid: Option<&str>, link_id: &str) -> anyhow::Result<&'a str> {
    let mut linked = blocks
        .iter()
        .filter(|block| block.link_id.as_deref() == Some(link_id) && (sid.is_none() || is_for(block, sid)));
    let of = sid.map(|sid| format!(" of SpokeSID {sid:.200}")).unwrap_or_default();
    let first = linked
        .next()
        .with_context(|| format!("LinkId {link_id:.200}{of} has no <SPOKE> block in {}", files::MAPS.join(" or ")))?;
    ensure!(
        linked.all(|block| is_for(block, Some(&first.sid))),
        "several spokes have LinkId {link_id} in {}; give SpokeSID",
        files::MAPS[1]
    );
    Ok(&first.sid)
}

fn users<'a>(blocks: impl DoubleEndedIterator<Item = &'a Block>) -> Option<Vec<String>> {
    last(blocks.flat_map(|block| &block.assignments), "w_i2i_spoke_user")
        .map(|assignment| sorted_items(&assignment.value))
}

/// A message that a stream reads acts as the user `folder:<stream>`, and `users` names it by the stream alone.
fn includes_user(users: &[String], user: &str) -> bool {
    users.iter().any(|each| each == user.strip_prefix("folder:").unwrap_or(user))
}
