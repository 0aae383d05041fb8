//! Builds canonical text from the parser's events.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use quick_xml::XmlVersion;
use quick_xml::events::BytesStart;
use quick_xml::name::{NamespaceResolver, Prefix, QName, ResolveResult};

use super::syntax::check_attributes;
use super::{Cause, EML, WSDL, XSI, escape_attribute, escape_text, is_blank, is_legal};

/// Canonical text repeats namespaces, and CSV repeats the names of elements. So a very long name could make the output
/// many times larger than the input.
pub(super) const MAX_NAME_LENGTH: usize = 1_000;
/// The namespaces of the prefixes `xml` and `xmlns`, which need no declaration. No other prefix may use them.
const RESERVED: [&str; 2] = ["http://www.w3.org/XML/1998/namespace", "http://www.w3.org/2000/xmlns/"];

#[derive(Default)]
pub(super) struct Builder {
    pub text: String,
    open: Vec<Open>,
    /// Where the text since the last tag begins.
    run_start: usize,
    /// The indentation that was dropped from open elements, as its offset in `text` and its range in `blanks`. It is
    /// put back if the element turns out to mix text with elements.
    dropped: Vec<(usize, Range<usize>)>,
    blanks: String,
}

struct Open {
    name: Range<usize>,
    has_children: bool,
    has_text: bool,
    /// Whether the default namespace is not EagleML's here.
    foreign_default: bool,
    first_dropped: usize,
}

impl Builder {
    /// Starts anew inside an element whose canonical start tag is given.
    pub fn begin(&mut self, tag: &str) {
        let name_end = tag.find([' ', '>']).unwrap_or(tag.len());
        self.text.clear();
        self.open.clear();
        self.dropped.clear();
        self.blanks.clear();
        self.text.push_str(tag);
        self.enter(1..name_end, tag[name_end..].starts_with(" xmlns=\""));
    }

    pub fn is_closed(&self) -> bool {
        self.open.is_empty()
    }

    pub fn start(&mut self, start: &BytesStart<'_>, names: &NamespaceResolver) -> Result<(), Cause> {
        self.keep_or_drop_indentation();
        let mut foreign_default = self.open.last().is_some_and(|parent| parent.foreign_default);
        let name_start = self.text.len() + 1;
        let name_length = write_start_tag(start, names, &mut foreign_default, &mut self.text)?;
        self.enter(name_start..name_start + name_length, foreign_default);
        Ok(())
    }

    pub fn characters(&mut self, text: &str) {
        escape_text(text, &mut self.text);
    }

    pub fn end(&mut self) {
        if self.open.last().is_some_and(|element| element.has_children) {
            self.keep_or_drop_indentation();
        }
        let Some(element) = self.open.pop() else { return };
        self.dropped.truncate(element.first_dropped);
        self.text.push_str("</");
        self.text.extend_from_within(element.name);
        self.text.push('>');
        self.run_start = self.text.len();
    }

    fn enter(&mut self, name: Range<usize>, foreign_default: bool) {
        let first_dropped = self.dropped.len();
        self.open.push(Open { name, has_children: false, has_text: false, foreign_default, first_dropped });
        self.run_start = self.text.len();
    }

    /// Decides whether the text beside a child element is content or indentation.
    fn keep_or_drop_indentation(&mut self) {
        let Some(parent) = self.open.last_mut() else { return };
        parent.has_children = true;
        let run = &self.text[self.run_start..];
        if run.is_empty() || parent.has_text {
            return;
        }
        if is_blank(run) {
            self.dropped.push((self.run_start, self.blanks.len()..self.blanks.len() + run.len()));
            self.blanks.push_str(run);
            self.text.truncate(self.run_start);
            return;
        }
        parent.has_text = true;
        let Some(&(first, _)) = self.dropped.get(parent.first_dropped) else { return };
        let tail = self.text.split_off(first);
        let mut copied = 0;
        for (place, blank) in self.dropped.drain(parent.first_dropped..) {
            self.text.push_str(&tail[copied..place - first]);
            self.text.push_str(&self.blanks[blank]);
            copied = place - first;
        }
        self.text.push_str(&tail[copied..]);
    }
}

/// Writes a canonical start tag, and returns the length of its name.
pub(super) fn write_start_tag(
    start: &BytesStart<'_>,
    names: &NamespaceResolver,
    foreign_default: &mut bool,
    out: &mut String,
) -> Result<usize, Cause> {
    let written = start.name().into_inner();
    check_length(written, "name")?;
    // Nearly all names are plain, and one pass over them settles both that they are legal and that they have no prefix.
    let (local, prefix) = if is_plain(written) { (written, None) } else { split_name(start.name())? };
    let foreign = match names.resolve_prefix(prefix, true) {
        ResolveResult::Bound(namespace) if namespace.into_inner() == EML => None,
        // Clients send EagleML in either of its namespaces or in none.
        resolved => bound(resolved)?.filter(|name| name != EML && name != WSDL),
    };
    let (name, prefix) = (if foreign.is_some() { written } else { local }, prefix.map(Prefix::into_inner));
    out.push('<');
    out.push_str(name);
    match &foreign {
        Some(namespace) => {
            declare(prefix, namespace, out)?;
            *foreign_default |= prefix.is_none();
        }
        None if std::mem::take(foreign_default) => declare(None, EML, out)?,
        None => {}
    }
    if !start.attributes_raw().is_empty() {
        write_attributes(start, names, foreign.and(prefix), out)?;
    }
    out.push('>');
    Ok(name.len())
}

/// `own_prefix` is the element's prefix, which is already declared.
fn write_attributes(
    start: &BytesStart<'_>,
    names: &NamespaceResolver,
    own_prefix: Option<&str>,
    out: &mut String,
) -> Result<(), Cause> {
    check_attributes(start.attributes_raw().as_bytes())?;
    let (mut declared, mut qualified) = (Vec::from_iter(own_prefix.map(str::to_owned)), HashSet::new());
    let mut declare_once = |prefix: &str, namespace: &str, out: &mut String| {
        if declared.iter().any(|each| each == prefix) {
            return Ok(());
        }
        declared.push(prefix.to_owned());
        declare(Some(prefix), namespace, out)
    };
    for attribute in start.attributes() {
        let attribute = attribute.map_err(malformed)?;
        if attribute.key.as_namespace_binding().is_some() {
            continue;
        }
        let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(malformed)?;
        if !value.chars().all(is_legal) {
            return Err(malformed("an attribute refers to a character that is not allowed"));
        }
        let (local, prefix) = split_name(attribute.key)?;
        if let Some(prefix) = prefix.filter(|prefix| !prefix.is_xml()) {
            let namespace = bound(names.resolve_attribute(attribute.key).0)?.unwrap_or_default();
            declare_once(prefix.into_inner(), &namespace, out)?;
            // The value of xsi:type is a name too, and its prefix must stay bound.
            let type_name = QName(value.trim());
            if namespace == XSI
                && local == "type"
                && let Some(prefix) = type_name.prefix()
                && let Ok(Some(namespace)) = bound(names.resolve_element(type_name).0)
                && !RESERVED.contains(&&*namespace)
            {
                declare_once(prefix.into_inner(), &namespace, out)?;
            }
            if !qualified.insert((namespace, local)) {
                return Err(malformed(format!("the attribute {local:.60} is given twice, under two prefixes")));
            }
        }
        out.extend([" ", attribute.key.into_inner(), "=\""]);
        escape_attribute(&value, out);
        out.push('"');
    }
    Ok(())
}

/// Returns the namespace, without the spaces that some clients pad it with.
fn bound(resolved: ResolveResult<'_>) -> Result<Option<Cow<'_, str>>, Cause> {
    let written = match resolved {
        ResolveResult::Bound(namespace) => namespace.into_inner(),
        ResolveResult::Unbound => return Ok(None),
        ResolveResult::Unknown(prefix) => return Err(malformed(format!("the prefix {prefix:.60} is not declared"))),
    };
    check_length(written, "namespace")?;
    let namespace = match quick_xml::escape::unescape(written).map_err(malformed)? {
        Cow::Borrowed(text) => Cow::Borrowed(text.trim_ascii()),
        Cow::Owned(text) => Cow::Owned(text.trim_ascii().to_owned()),
    };
    Ok(Some(namespace).filter(|name| !name.is_empty()))
}

fn declare(prefix: Option<&str>, namespace: &str, out: &mut String) -> Result<(), Cause> {
    prefix.map(check_name).transpose()?;
    let fits_a_uri = |each: char| is_legal(each) && !each.is_control() && !matches!(each, '<' | '>' | '"');
    if namespace.is_empty() || RESERVED.contains(&namespace) || !namespace.chars().all(fits_a_uri) {
        return Err(malformed(format!("\"{namespace:.60}\" cannot be the namespace of this name")));
    }
    out.extend([" xmlns", prefix.map_or("", |_| ":"), prefix.unwrap_or_default(), "=\""]);
    escape_attribute(namespace, out);
    out.push('"');
    Ok(())
}

fn check_length(name: &str, what: &str) -> Result<(), Cause> {
    if name.len() > MAX_NAME_LENGTH {
        return Err(Cause::Unexpected(format!("a {what} has more than {MAX_NAME_LENGTH} bytes")));
    }
    Ok(())
}

fn is_plain(name: &str) -> bool {
    name.as_bytes().first().is_some_and(u8::is_ascii_alphabetic)
        && name.bytes().fold(true, |all, byte| all & byte.is_ascii_alphanumeric())
}

fn split_name(name: QName<'_>) -> Result<(&str, Option<Prefix<'_>>), Cause> {
    let (local, prefix) = name.decompose();
    check_name(local.into_inner()).map(|()| (local.into_inner(), prefix))
}

/// The parser accepts anything as a name. Names are written out again, so they must be checked here.
pub(super) fn check_name(name: &str) -> Result<(), Cause> {
    if name.starts_with(begins_name) && name.chars().all(continues_name) {
        return Ok(());
    }
    Err(malformed(format!("\"{name:.60}\" is not a name; a literal < is written &lt;")))
}

/// NameStartChar of XML 1.0, without the colon.
fn begins_name(character: char) -> bool {
    matches!(u32::from(character),
        0x61..=0x7A | 0x41..=0x5A | 0x5F | 0xC0..=0xD6 | 0xD8..=0xF6 | 0xF8..=0x2FF | 0x370..=0x37D | 0x37F..=0x1FFF
        | 0x200C..=0x200D | 0x2070..=0x218F | 0x2C00..=0x2FEF | 0x3001..=0xD7FF | 0xF900..=0xFDCF | 0xFDF0..=0xEFFFF)
}

fn continues_name(character: char) -> bool {
    begins_name(character) || matches!(character, '0'..='9' | '-' | '.' | '\u{B7}' | '\u{300}'..='\u{36F}' | '‿' | '⁀')
}

pub(super) fn malformed(problem: impl ToString) -> Cause {
    Cause::Malformed(problem.to_string())
}
