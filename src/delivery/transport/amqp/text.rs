//! XML as a JMS TextMessage, whose body is always UTF-8.

use std::sync::LazyLock;

use regex::Regex;

/// Captures the name of the encoding in an XML declaration.
static DECLARED_ENCODING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\u{feff}?\s*<\?xml\s[^>]*?encoding\s*=\s*["']([^"'>]*)"#).expect("the pattern is valid")
});

/// Corrects the XML declaration. A TextMessage arrives as UTF-8, whatever the encoding of the file that its sender
/// read.
pub(super) fn declared_as_utf8(mut text: String) -> String {
    if let Some(encoding) = other_declared_encoding(&text) {
        text.replace_range(encoding, "UTF-8");
    }
    text
}

fn other_declared_encoding(text: &str) -> Option<std::ops::Range<usize>> {
    let encoding = DECLARED_ENCODING.captures(text)?.get(1)?;
    (!encoding.as_str().eq_ignore_ascii_case("UTF-8")).then(|| encoding.range())
}

/// Returns the file as text, if it is XML that a consumer can parse from a string and write out again unchanged.
pub(super) fn xml_text<'a>(name: &str, content: &'a [u8]) -> Option<&'a str> {
    let text = name.to_ascii_lowercase().ends_with(".xml").then(|| str::from_utf8(content).ok())??;
    (!text.starts_with('\u{feff}') && !text.contains('\0') && other_declared_encoding(text).is_none()).then_some(text)
}
