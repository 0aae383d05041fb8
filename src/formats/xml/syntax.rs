//! Checks the rules of well-formedness that the parser does not.

use std::sync::LazyLock;

use regex::Regex;

use super::Cause;
use super::canonical::{check_name, malformed};

pub(super) const CDATA_END: &str = "]]> stands outside a CDATA section; in text it is written ]]&gt;";

/// `text` is what stands between `<?` and `?>`.
pub(super) fn check_declaration(text: &str) -> Result<(), Cause> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        let part = |name: &str, value: &str| format!(r#"(\s+{name}\s*=\s*("{value}"|'{value}'))"#);
        let (version, standalone) = (part("version", r"1\.[0-9]+"), part("standalone", "(yes|no)"));
        let encoding = part("encoding", "[A-Za-z][A-Za-z0-9._-]*");
        Regex::new(&format!(r"(?-u)^xml{version}{encoding}?{standalone}?\s*$")).expect("the pattern is valid")
    });
    let problem = r#"the XML declaration must have the form <?xml version="1.0" encoding="UTF-8"?>"#;
    if FORM.is_match(text) { Ok(()) } else { Err(malformed(problem)) }
}

pub(super) fn check_instruction(target: &str) -> Result<(), Cause> {
    if target.eq_ignore_ascii_case("xml") {
        return Err(malformed("the XML declaration begins with <?xml, in lower case"));
    }
    check_name(target)
}

/// `text` is what follows the name in a start tag.
pub(super) fn check_attributes(mut text: &[u8]) -> Result<(), Cause> {
    while let Some(open) = memchr::memchr2(b'"', b'\'', text) {
        let value = &text[open + 1..];
        let Some(close) = memchr::memchr2(text[open], b'<', value) else { break };
        if value[close] == b'<' {
            return Err(malformed("a literal < in an attribute is written &lt;"));
        }
        text = &value[close + 1..];
        if text.first().is_some_and(|next| !next.is_ascii_whitespace()) {
            return Err(malformed("a space must stand between attributes"));
        }
    }
    Ok(())
}

/// Finds where the end tag of an element begins in `text`, which follows its `start_tag`. Returns `None` if only a
/// parser can tell, because a comment, a CDATA section, an instruction or an element of the same name comes first.
pub(super) fn content_length(start_tag: &[u8], text: &[u8]) -> Option<usize> {
    let ends_name = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b'/' | b'>');
    let name = start_tag.strip_prefix(b"<").filter(|tag| !tag.ends_with(b"/>"))?.split(ends_name).next()?;
    let has_name = |tag: &[u8]| tag.get(name.len()).is_some_and(ends_name) && tag.starts_with(name);
    for start in memchr::memchr_iter(b'<', text) {
        match &text[start + 1..] {
            [b'/', tag @ ..] if has_name(tag) => return Some(start),
            tag if matches!(tag, [b'!' | b'?', ..]) || has_name(tag) => return None,
            _ => {}
        }
    }
    None
}
