//! A sender clears a stored value with `xsi:nil`. With `preserveNull=Y`, Eagle's null values clear it too.

use crate::formats::eagleml::value;
use crate::formats::xml::{Element, XSI};

pub(super) fn is_nil(element: Element<'_>) -> bool {
    let tag = element.start_tag();
    tag.len() > XSI.len()
        && tag.contains(XSI)
        && element.attribute("nil").and_then(|text| value::flag(&text)) == Some(true)
}

pub(super) fn may_hold_nil(text: &str) -> bool {
    // Most records have no attribute at all.
    memchr::memchr(b'"', text.as_bytes()).is_some() && text.contains(XSI)
}

/// Writes an element as it is stored, which is without the children that are nil.
pub(super) fn write_without_nils(element: Element<'_>, out: &mut String) {
    if !may_hold_nil(element.content()) {
        return out.push_str(element.as_str());
    }
    element.rewrite(out, |child, out| {
        if !is_nil(child) {
            write_without_nils(child, out);
        }
    });
}

/// Writes each of Eagle's null values as `xsi:nil`.
pub(super) fn write_nulls_as_nils(element: Element<'_>, out: &mut String) {
    let is_null = |text: &str| {
        matches!(text, "NULL" | "-2147483648") || value::date(text).is_some_and(|_| text.starts_with("0001-01-01"))
    };
    if element.has_children() {
        element.rewrite(out, write_nulls_as_nils);
    } else if element.namespace().is_none() && element.value().is_some_and(|text| is_null(&text)) {
        out.push_str(&format!("<{0} xmlns:xsi=\"{XSI}\" xsi:nil=\"true\"></{0}>", element.written_name()));
    } else {
        out.push_str(element.as_str());
    }
}

/// Whether the element neither sets nor clears anything, as when a client leaves part of a template empty.
pub(super) fn is_blank(element: Element<'_>) -> bool {
    element.attributes().all(|(name, _)| name.starts_with("xmlns"))
        && element.own_text().is_none_or(|text| text.trim().is_empty())
        && element.children().all(is_blank)
}
