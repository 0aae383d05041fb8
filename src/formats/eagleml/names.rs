//! Matches the names of the elements that control a message, in any letter case. Missing one of them could turn a
//! deletion into an addition, or a repeated message into a new one.

use std::borrow::Cow;

use crate::formats::xml::Element;

/// Returns the name in `known` that matches `name`, or else an empty text.
pub(super) fn match_name(known: &[&'static str], name: &str) -> &'static str {
    known.iter().find(|each| each.eq_ignore_ascii_case(name)).copied().unwrap_or_default()
}

pub(super) fn child_value(parent: Element<'_>, name: &str) -> Option<String> {
    parent.children().find(|child| child.name().eq_ignore_ascii_case(name))?.value().map(Cow::into_owned)
}
