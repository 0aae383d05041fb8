//! The XML of one `.inc` file, as a list of statements.

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::code;
use crate::formats::eagleml::value;

pub(super) struct Statement {
    pub item: Item,
    pub line: usize,
    /// The statement is inside an unknown element or a block of code, so Eagle might never run it.
    pub is_conditional: bool,
}

pub(super) enum Item {
    Assign(String, String),
    Include { file: String, from_root: bool, is_required: bool },
    BeginBlock { sid: String, link_id: Option<String> },
    EndBlock,
    Other(String),
}

#[derive(Default)]
struct Parser {
    statements: Vec<Statement>,
    /// The names of the open elements in capitals, each with its line.
    open: Vec<(String, usize)>,
    unknown_depth: usize,
    /// The text since the last tag, and the line that it began on.
    text: (String, usize),
}

/// An error has the number of the line and the problem.
pub(super) fn parse(text: &str) -> Result<Vec<Statement>, (usize, String)> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // UTF-16 has a NUL after each letter. No statement would be recognised, and the file would pass for an empty one.
    if let Some((before, _)) = text.split_once('\0') {
        return Err((before.split('\n').count(), "it is not UTF-8; save the file as UTF-8".into()));
    }
    let mut reader = quick_xml::Reader::from_str(&text);
    let config = reader.config_mut();
    (config.expand_empty_elements, config.allow_dangling_amp, config.check_end_names) = (true, true, false);
    let (mut parser, mut line, mut counted) = (Parser { text: (String::new(), 1), ..Parser::default() }, 1, 0);
    loop {
        let (first_line, event) = (line, reader.read_event());
        let read = text.as_bytes().get(counted..reader.buffer_position() as usize).unwrap_or_default();
        (line, counted) = (line + read.iter().filter(|&&byte| byte == b'\n').count(), counted + read.len());
        let content = &mut parser.text.0;
        match event.map_err(|error| (first_line, format!("the XML is not well-formed: {error}")))? {
            Event::Start(tag) | Event::Empty(tag) => {
                parser.end_text(line);
                parser.start(&tag, first_line).map_err(|problem| (first_line, problem))?;
            }
            Event::End(tag) => {
                parser.end_text(line);
                parser.end(tag.name().into_inner(), first_line)?;
            }
            Event::Text(text) => content.push_str(&text.xml10_content()),
            Event::CData(text) => content.push_str(&text.xml10_content()),
            Event::GeneralRef(name) => {
                let written = format!("&{};", name.xml10_content());
                content.push_str(&unescape(&written).unwrap_or(written.as_str().into()));
            }
            Event::Eof => break,
            // A comment is replaced by its line breaks, so that the code after it keeps its line numbers.
            _ => content.extend(std::iter::repeat_n('\n', line - first_line)),
        }
    }
    parser.end_text(line);
    parser
        .open
        .pop()
        .map_or(Ok(parser.statements), |(name, line)| Err((line, format!("<{name:.100}> is never closed"))))
}

impl Parser {
    fn start(&mut self, tag: &BytesStart<'_>, line: usize) -> Result<(), String> {
        let name = tag.name().into_inner().to_ascii_uppercase();
        let attributes = tag.attributes().map(|attribute| {
            let attribute = attribute.map_err(|error| format!("the XML is not well-formed: {error}"))?;
            let value = unescape(attribute.value.trim()).map_err(|_| "a literal & is written &amp;")?;
            Ok((attribute.key.into_inner().to_ascii_uppercase(), value.into_owned()))
        });
        let attributes: Vec<(String, String)> = attributes.collect::<Result<_, String>>()?;
        let get = |wanted: &str| {
            attributes.iter().find(|(key, value)| key == wanted && !value.is_empty()).map(|(_, value)| value.clone())
        };
        let has_only = |known: &[&str]| attributes.iter().all(|(key, _)| known.contains(&key.as_str()));
        let other = || Item::Other(attributes.iter().map(|(_, value)| format!("{value} ")).collect());
        let item = match name.as_str() {
            "COL" => match (get("TAG"), code::literal(&get("EXPRESSION").unwrap_or_default())) {
                (Some(tag), Some(value)) if has_only(&["TAG", "EXPRESSION"]) => Item::Assign(tag, value),
                _ => other(),
            },
            "INCLUDE" => Item::Include {
                file: get("FILE").ok_or("INCLUDE needs FILE")?,
                from_root: get("RELATIVEPATHTYPE").is_some_and(|kind| kind.eq_ignore_ascii_case("RULESROOT")),
                is_required: get("REQUIRED").and_then(|text| value::flag(&text)) != Some(false),
            },
            "SPOKE" if has_only(&["SID", "LINKID"]) => {
                Item::BeginBlock { sid: get("SID").ok_or("SPOKE needs SID")?, link_id: get("LINKID") }
            }
            "SPOKE" => return Err("SPOKE takes only SID and LINKID".into()),
            _ => other(),
        };
        self.statements.push(Statement { item, line, is_conditional: self.unknown_depth > 0 });
        self.unknown_depth += usize::from(!is_known(&name));
        self.open.push((name, line));
        Ok(())
    }

    fn end(&mut self, name: &str, line: usize) -> Result<(), (usize, String)> {
        let (open, since) = self.open.pop().ok_or_else(|| (line, format!("</{name:.100}> closes nothing")))?;
        if !open.eq_ignore_ascii_case(name) {
            return Err((since, format!("<{open:.100}> is never closed")));
        }
        self.unknown_depth -= usize::from(!is_known(&open));
        self.statements.extend((open == "SPOKE").then_some(Statement {
            item: Item::EndBlock,
            line,
            is_conditional: false,
        }));
        Ok(())
    }

    /// Code is read wherever it stands, since a `SPOKE` block is easily written without `CODE` inside.
    fn end_text(&mut self, next_line: usize) {
        let (text, line) = std::mem::replace(&mut self.text, (String::new(), next_line));
        self.statements.extend(code::statements(&text, line, self.unknown_depth > 0));
    }
}

fn is_known(element: &str) -> bool {
    matches!(element, "CODE" | "SPOKE")
}
