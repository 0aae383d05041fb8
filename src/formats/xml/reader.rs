//! Reads XML as a stream, and checks that it is well-formed and within the limits.

use std::io::{self, BufRead, Write};

use encoding_rs::Encoding;
use quick_xml::NsReader;
use quick_xml::errors::IllFormedError;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesDecl, BytesRef, BytesStart, Event};
use quick_xml::name::NamespaceResolver;

use super::canonical::{Builder, malformed, write_start_tag};
use super::source::{Source, encoding_named};
use super::syntax::{CDATA_END, check_declaration, check_instruction, content_length};
use super::{Cause, Element, Error, is_blank, is_legal};
use crate::formats::limits::{Exceeded, Limits};

const TEXT_OUTSIDE_ROOT: &str = "text stands outside any element";
/// Most records are shorter than this.
const SKIP_LOOK_AHEAD: usize = 4 << 10;

/// Walks down a document of any size, holding one element at a time.
///
/// After [`Self::next_child`] returns a tag, the reader is inside that element. The caller goes on with its
/// children, takes it whole, streams its text, or skips it.
pub struct Reader<R> {
    parser: NsReader<Source<R>>,
    event: Vec<u8>,
    builder: Builder,
    depth: u64,
    /// Whether anything but white space has been read.
    is_begun: bool,
    limits: Limits,
}

/// The start tag of an element that the reader has just entered.
pub struct Tag {
    canonical: String,
    /// The [`Reader::offset`] at which the tag began.
    pub offset: u64,
}

impl Tag {
    /// The element as far as it is known: name and attributes, but no content.
    pub fn element(&self) -> Element<'_> {
        Element::new(&self.canonical)
    }

    pub fn name(&self) -> &str {
        self.element().name()
    }

    pub fn as_str(&self) -> &str {
        &self.canonical
    }
}

/// An event of the parser, with entities resolved. Comments and other events without content are left out.
enum Item<'a> {
    Start(&'a BytesStart<'a>, &'a NamespaceResolver),
    Text(&'a str),
    End,
}

impl<R: BufRead> Reader<R> {
    /// `charset` is what the transport says of the encoding, if anything.
    pub fn new(input: R, charset: Option<&'static Encoding>, limits: &Limits) -> Self {
        let mut parser = NsReader::from_reader(Source::new(input, charset, limits.record_size));
        parser.config_mut().expand_empty_elements = true;
        parser.config_mut().check_comments = true;
        Self { parser, event: Vec::new(), builder: Builder::default(), depth: 0, is_begun: false, limits: *limits }
    }

    pub fn root(&mut self) -> Result<Tag, Error> {
        // Another format would fail at some arbitrary character, and that error would not help its sender.
        let first = self.parser.get_mut().peek(1).map(|head| head.trim_ascii_start().first().copied());
        if first.map_err(|cause| self.error(cause))?.is_some_and(|first| first != b'<') {
            return Err(self.unexpected("this is not XML; send EagleML, as it is or in a zip or gzip"));
        }
        self.next_child()?.ok_or_else(|| self.error(Cause::EndsEarly))
    }

    /// Enters the next child of the current element, or leaves that element and returns `None`.
    pub fn next_child(&mut self) -> Result<Option<Tag>, Error> {
        loop {
            if let Some(child) = self.step_towards_tag(&mut io::sink())? {
                return Ok(child);
            }
        }
    }

    fn step_towards_tag(&mut self, text_out: &mut impl Write) -> Result<Option<Option<Tag>>, Error> {
        let (offset, outside) = (self.offset(), self.depth == 0);
        self.step(|item, _| match item {
            Item::Start(start, names) => {
                let mut canonical = String::with_capacity(start.len() + 2);
                write_start_tag(start, names, &mut false, &mut canonical)?;
                Ok(Some(Some(Tag { canonical, offset })))
            }
            Item::Text(text) if outside && !is_blank(text) => Err(malformed(TEXT_OUTSIDE_ROOT)),
            Item::Text(text) => Ok(text_out.write_all(text.as_bytes()).map(|()| None)?),
            Item::End => Ok(Some(None)),
        })
    }

    /// Reads the rest of the element that was just entered.
    pub fn take(&mut self, tag: &Tag) -> Result<Element<'_>, Error> {
        // Declaring namespaces wherever they are used can make canonical text far longer than its source.
        let record_size = self.limits.record_size;
        self.builder.begin(&tag.canonical);
        while !self.builder.is_closed() {
            self.step(|item, builder| {
                match item {
                    Item::Start(..) if builder.text.len() as u64 / 2 > record_size => {
                        return Err(Cause::Exceeded(Exceeded::RecordSize(record_size)));
                    }
                    Item::Start(start, names) => builder.start(start, names)?,
                    Item::Text(text) => builder.characters(text),
                    Item::End => builder.end(),
                }
                Ok(None::<()>)
            })?;
        }
        self.check_budget()?;
        Ok(Element::new(&self.builder.text))
    }

    /// Passes over the rest of the current element, however large.
    pub fn skip(&mut self) -> Result<(), Error> {
        while self.next_child()?.is_some() {
            self.renew_budget();
            self.skip()?;
        }
        Ok(())
    }

    /// Passes over the element that was just entered, without checking its content.
    pub fn skip_unchecked(&mut self) -> Result<(), Error> {
        let outside = self.depth - 1;
        // Jumping to the end tag is several times faster than parsing.
        let source = self.parser.get_mut();
        let length = source.peek(SKIP_LOOK_AHEAD).map(|text| content_length(&self.event, text));
        match length {
            Ok(length) => source.consume(length.unwrap_or(0)),
            Err(cause) => return Err(self.error(cause)),
        }
        while self.depth > outside {
            self.step(|_, _| Ok(None::<()>))?;
        }
        Ok(())
    }

    /// Streams the text of the current element, however long, up to its end or its first child.
    pub fn stream_text(&mut self, out: &mut impl Write) -> Result<Option<Tag>, Error> {
        loop {
            self.stream_plain_text(out).map_err(|cause| self.error(cause))?;
            if let Some(child) = self.step_towards_tag(out)? {
                return Ok(child);
            }
        }
    }

    /// Streams text and CDATA straight from the source, because the parser would hold a whole run of them in memory.
    fn stream_plain_text(&mut self, out: &mut impl Write) -> Result<(), Cause> {
        let source = self.parser.get_mut();
        let mut in_cdata = false;
        loop {
            let text = source.peek(9)?;
            let delimiter: &[u8] = if in_cdata { b"]]>" } else { b"<![CDATA[" };
            if text.starts_with(delimiter) {
                source.consume_outside_budget(delimiter.len());
                in_cdata = !in_cdata;
                continue;
            }
            let length = match text {
                [] => return Ok(()),
                [_, rest @ ..] if in_cdata => 1 + memchr::memchr(b']', rest).unwrap_or(rest.len()),
                [b'&', b'#', b'1', b'3', b';', ..] => {
                    source.consume_outside_budget(5);
                    out.write_all(b"\r")?;
                    continue;
                }
                [b'<' | b'&', ..] => return Ok(()),
                [b']', b']', b'>', ..] => return Err(malformed(CDATA_END)),
                [_, rest @ ..] => 1 + memchr::memchr3(b'<', b'&', b']', rest).unwrap_or(rest.len()),
            };
            out.write_all(&text[..length])?;
            source.consume_outside_budget(length);
        }
    }

    /// Reads to the end of the input, which also makes an archive check its checksum.
    pub fn finish(&mut self) -> Result<(), Error> {
        while self.depth > 0 {
            self.skip()?;
        }
        match self.next_child()? {
            Some(_) => Err(self.error(malformed("a second root element follows the first"))),
            None => Ok(()),
        }
    }

    /// Allows another `max_record_size` bytes to be read. Callers renew this budget before each record, which bounds
    /// the record's size.
    pub fn renew_budget(&mut self) {
        self.parser.get_mut().renew_budget();
    }

    pub fn check_budget(&mut self) -> Result<(), Error> {
        self.parser.get_mut().check_budget().map_err(|cause| self.error(cause))
    }

    /// How many bytes of decoded text have been read.
    pub fn offset(&mut self) -> u64 {
        self.parser.get_mut().offset()
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Makes an error at the current position.
    pub fn error(&mut self, cause: Cause) -> Error {
        let position = self.parser.get_mut().position();
        Error { cause, line: position.line, column: position.column }
    }

    pub fn unexpected(&mut self, problem: impl Into<String>) -> Error {
        self.error(Cause::Unexpected(problem.into()))
    }

    pub(super) fn skip_declaration(&mut self) -> Result<&mut Source<R>, Error> {
        loop {
            match self.parser.get_mut().peek(6).unwrap_or_default() {
                [space, ..] if space.is_ascii_whitespace() => self.parser.get_mut().consume(1),
                [b'<', b'?', b'x', b'm', b'l', space, ..] if space.is_ascii_whitespace() => {
                    _ = self.step(|_, _| Ok(Some(())))?
                }
                _ => return Ok(self.parser.get_mut()),
            }
        }
    }

    /// Reads one event and hands it to `handle`, unless it carries no content.
    #[inline]
    fn step<T>(
        &mut self,
        handle: impl FnOnce(Item<'_>, &mut Builder) -> Result<Option<T>, Cause>,
    ) -> Result<Option<T>, Error> {
        self.event.clear();
        let builder = &mut self.builder;
        let handled = match self.parser.read_event_into(&mut self.event) {
            Ok(Event::Start(_)) if self.depth == self.limits.xml_depth => {
                Err(Cause::Exceeded(Exceeded::XmlDepth(self.depth)))
            }
            Ok(Event::Start(start) | Event::Empty(start)) => {
                (self.depth, self.is_begun) = (self.depth + 1, true);
                handle(Item::Start(&start, self.parser.resolver()), builder)
            }
            Ok(Event::End(_)) => {
                self.depth -= 1;
                handle(Item::End, builder)
            }
            Ok(Event::Text(text)) if self.parser.get_ref().has_bracket && text.contains("]]>") => {
                Err(malformed(CDATA_END))
            }
            Ok(Event::Text(text)) => handle(Item::Text(&text.xml10_content()), builder),
            Ok(Event::CData(_) | Event::GeneralRef(_)) if self.depth == 0 => Err(malformed(TEXT_OUTSIDE_ROOT)),
            Ok(Event::CData(text)) => handle(Item::Text(&text.xml10_content()), builder),
            Ok(Event::GeneralRef(reference)) => {
                resolve(&reference).and_then(|found| handle(Item::Text(found.encode_utf8(&mut [0; 4])), builder))
            }
            Ok(Event::Decl(_)) if self.is_begun => Err(malformed("an XML declaration may stand only at the beginning")),
            Ok(Event::Decl(declaration)) => {
                self.is_begun = true;
                apply_declaration(&declaration, self.parser.get_mut()).map(|()| None)
            }
            Ok(Event::Comment(_)) => {
                self.is_begun = true;
                Ok(None)
            }
            Ok(Event::PI(instruction)) => {
                self.is_begun = true;
                check_instruction(instruction.target()).map(|()| None)
            }
            Ok(Event::DocType(_)) => Err(Cause::Unexpected("a DTD (DOCTYPE) is not allowed".into())),
            Ok(Event::Eof) if self.depth == 0 => handle(Item::End, builder),
            Ok(Event::Eof) => Err(Cause::EndsEarly),
            Err(error) => Err(explain(&error, self.parser.get_mut())),
        };
        handled.map_err(|cause| self.error(cause))
    }
}

fn resolve(reference: &BytesRef<'_>) -> Result<char, Cause> {
    let name = reference.xml10_content();
    let character = reference.resolve_char_ref().map_err(malformed)?;
    let character = character.or_else(|| resolve_xml_entity(&name)?.chars().next());
    character.filter(|&character| is_legal(character)).ok_or_else(|| {
        malformed(format!("&{name:.40}; is not an entity or character that XML allows; a literal & is written &amp;"))
    })
}

fn apply_declaration(declaration: &BytesDecl<'_>, source: &mut Source<impl BufRead>) -> Result<(), Cause> {
    check_declaration(declaration)?;
    let Some(label) = declaration.encoding().transpose().map_err(malformed)? else { return Ok(()) };
    source.declare(encoding_named(&label).ok_or_else(|| malformed(format!("the encoding {label:.40} is unknown")))?);
    Ok(())
}

fn explain(error: &quick_xml::Error, source: &mut Source<impl BufRead>) -> Cause {
    match (source.failure.take(), error) {
        (Some(cause), _) => cause,
        _ if source.at_end => Cause::EndsEarly,
        (_, quick_xml::Error::IllFormed(IllFormedError::UnclosedReference)) => {
            malformed("a literal & is written &amp;")
        }
        (_, quick_xml::Error::IllFormed(error)) => malformed(error),
        _ => malformed(error),
    }
}
