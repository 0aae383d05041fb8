//! The elements that steer a message. They count in any letter case, since one that was passed over would turn a
//! deletion into an addition, or a repeated message into a new one.

use std::borrow::Cow;

use crate::formats::xml::Element;

/// The one of `known` that is `name`, or else nothing.
pub(super) fn among(known: &[&'static str], name: &str) -> &'static str {
    known.iter().find(|each| each.eq_ignore_ascii_case(name)).copied().unwrap_or_default()
}

pub(super) fn child_value(parent: Element<'_>, name: &str) -> Option<String> {
    parent.children().find(|child| child.name().eq_ignore_ascii_case(name))?.value().map(Cow::into_owned)
}
