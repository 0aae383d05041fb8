//! Navigates canonical text without parsing it again.

use std::borrow::Cow;

use memchr::memchr;
use quick_xml::escape::unescape;
use quick_xml::events::attributes::Attributes;

/// A view of one element in canonical text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Element<'a> {
    text: &'a str,
    name_end: usize,
    content_start: usize,
}

impl<'a> Element<'a> {
    pub fn new(canonical: &'a str) -> Self {
        let bytes = canonical.as_bytes();
        let name_end = bytes.iter().position(|&byte| byte == b' ' || byte == b'>').unwrap_or(bytes.len());
        let tag_end = if bytes.get(name_end) == Some(&b'>') { Some(name_end) } else { memchr(b'>', bytes) };
        Self { text: canonical, name_end, content_start: tag_end.map_or(bytes.len(), |end| end + 1) }
    }

    pub fn as_str(self) -> &'a str {
        self.text
    }

    pub fn start_tag(self) -> &'a str {
        &self.text[..self.content_start]
    }

    /// The name as it is written, with its prefix if it has one.
    pub fn written_name(self) -> &'a str {
        self.text.get(1..self.name_end).unwrap_or_default()
    }

    /// The name of an EagleML element. The name of any other element includes its namespace, so it never equals an
    /// EagleML name.
    pub fn name(self) -> &'a str {
        let (tag, name) = (self.start_tag(), self.written_name());
        if tag.len() <= name.len() + 2 || !(name.contains(':') || tag[1 + name.len()..].starts_with(" xmlns=\"")) {
            return name;
        }
        tag.match_indices('"').nth(1).map_or(name, |(declaration_end, _)| &tag[1..=declaration_end])
    }

    pub fn local_name(self) -> &'a str {
        self.written_name().rsplit(':').next().unwrap_or_default()
    }

    /// `None` for an EagleML element.
    pub fn namespace(self) -> Option<&'a str> {
        self.name().split('"').nth(1).filter(|&namespace| namespace != super::EML)
    }

    /// Returns the names and the still escaped values, including namespace declarations.
    pub fn attributes(self) -> impl Iterator<Item = (&'a str, Cow<'a, str>)> {
        let tag = self.start_tag().trim_end_matches('>');
        let mut attributes = Attributes::new(tag, tag.len().min(1 + self.written_name().len()));
        attributes.with_checks(false);
        attributes.flatten().map(|attribute| (attribute.key.into_inner(), attribute.value))
    }

    /// The trimmed value of the attribute with this local name.
    pub fn attribute(self, local_name: &str) -> Option<String> {
        let named = |name: &str| !name.starts_with("xmlns") && name.rsplit(':').next() == Some(local_name);
        let (_, value) = self.attributes().find(|(name, _)| named(name))?;
        Some(unescape(value.trim()).ok()?.into_owned())
    }

    /// The canonical text between the tags.
    pub fn content(self) -> &'a str {
        self.text.get(self.content_start..self.text.len().saturating_sub(self.name_end + 2)).unwrap_or_default()
    }

    pub fn has_children(self) -> bool {
        self.content().contains('<')
    }

    /// The text directly inside, without that of child elements, or `None` if there is none.
    pub fn own_text(self) -> Option<String> {
        let (mut rest, mut text) = (self.content(), String::new());
        for child in self.children() {
            let (before, _) = rest.split_once('<')?;
            text.push_str(before);
            rest = &rest[before.len() + child.text.len()..];
        }
        text.push_str(rest);
        (!text.is_empty()).then(|| unescape(&text).unwrap_or_default().into_owned())
    }

    /// The text exactly as it was sent.
    pub fn text(self) -> Cow<'a, str> {
        let content = self.content();
        unescape(content).unwrap_or(Cow::Borrowed(content))
    }

    /// The text without the spaces and line breaks that people type around a value, or `None` if that leaves nothing.
    pub fn value(self) -> Option<Cow<'a, str>> {
        let value = match self.text() {
            Cow::Borrowed(text) => Cow::Borrowed(text.trim()),
            Cow::Owned(text) => Cow::Owned(text.trim().to_owned()),
        };
        (!value.is_empty()).then_some(value)
    }

    pub fn children(self) -> impl Iterator<Item = Element<'a>> {
        let content = self.content();
        let mut tags = memchr::memchr_iter(b'<', content.as_bytes());
        std::iter::from_fn(move || {
            let start = tags.next()?;
            let mut depth = 1;
            let end_tag = tags.find(|&tag| {
                depth += if content.as_bytes().get(tag + 1) == Some(&b'/') { -1 } else { 1 };
                depth == 0
            })?;
            // The end tag is `</name>`.
            let element = Element::new(&content[start..]);
            Some(Element { text: content.get(start..end_tag + element.name_end + 2)?, ..element })
        })
    }

    /// Writes the element with its own text, and leaves the writing of each child to `write_child`.
    pub fn rewrite(self, out: &mut String, mut write_child: impl FnMut(Element<'a>, &mut String)) {
        out.push_str(self.start_tag());
        let mut rest = self.content();
        for child in self.children() {
            let (text, from_child) = rest.split_at(rest.find('<').unwrap_or_default());
            out.push_str(text);
            write_child(child, out);
            rest = &from_child[child.text.len()..];
        }
        out.extend([rest, "</", self.written_name(), ">"]);
    }

    pub fn child(self, name: &str) -> Option<Element<'a>> {
        self.children().find(|child| child.name() == name)
    }

    pub fn child_value(self, name: &str) -> Option<Cow<'a, str>> {
        self.child(name)?.value()
    }
}
