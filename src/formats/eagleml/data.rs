//! Reads data messages, which hold transactions, which in turn hold objects.

use std::borrow::Cow;
use std::io::{self, BufRead, Write};

use borsh::{BorshDeserialize, BorshSerialize};

use super::names::match_name;
use super::value;
use crate::formats::xml::{self, Element, Reader, Tag};

/// Objects are buffered until their transaction ends, because a `batchKey` may still follow them. Beyond this many
/// bytes, they are passed on at once.
const MAX_BUFFERED_BYTES: usize = 1 << 20;

pub(super) const CONTROL_ELEMENTS: [&str; 4] = ["header", "taskIdentifier", "taskTypeEnum", "synchronousExecution"];
/// Eagle's own extracts have this element beside their transactions. It describes the extract, and holds no record.
const COMMON_INFORMATION: &str = "commonTransactionsInformation";
const INSTRUCTIONS: [&str; 7] =
    ["header", "identifier", "objectType", "action", "processingOptions", "batchKey", "transactionId"];

const HINTS: [&str; 3] = ["securityKey", "entityKey", "unchecked"];

/// What a transaction says about its objects.
#[derive(Clone, Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Instructions {
    pub action: Option<String>,
    pub processing_options: Option<String>,
    pub batch_key: Option<String>,
    pub transaction_id: Option<String>,
}

/// What an extract says about the next object, so that it loads as it was stored.
#[derive(Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Hints {
    /// The keys of the object's security and entity, whose other ids may have changed since it was loaded.
    pub security_key: Option<String>,
    pub entity_key: Option<String>,
    /// The object was stored before the rules that would now refuse it.
    pub is_unchecked: bool,
}

pub struct Object<'a> {
    /// Such as `reference` or `warehouse`.
    pub transaction_kind: &'a str,
    pub instructions: &'a Instructions,
    pub hints: Hints,
    /// Whether it is the first object of its transaction.
    pub is_first: bool,
    /// The object as canonical text.
    pub body: String,
    /// In a table, the line of its row.
    pub line: Option<u64>,
    /// Why it could not be read as it was sent. The body then serves only to name the failed record.
    pub problem: Option<String>,
}

impl<'a> Object<'a> {
    /// The only object of a transaction.
    pub fn new(transaction_kind: &'a str, instructions: &'a Instructions, body: String) -> Self {
        Self {
            transaction_kind,
            instructions,
            hints: Hints::default(),
            is_first: true,
            body,
            line: None,
            problem: None,
        }
    }
}

pub trait Visitor {
    /// An error stops the reading.
    fn object(&mut self, object: Object<'_>) -> io::Result<()>;
    /// Called for an element that is skipped, because it is neither an object nor a known element.
    fn passed_over(&mut self, element: Element<'_>);
}

pub fn transaction_kind(element_name: &str) -> Option<&str> {
    element_name.strip_suffix("Transaction")
}

/// Whether the children of `parent` are a list, which one item alone does not show. A feed names its `lists`, and other
/// lists are recognised by a plural name, as in `groups/group`.
pub fn is_list(parent: Element<'_>, lists: &[String]) -> bool {
    let name = parent.name();
    let holds_only = |singular: String| {
        let mut items = parent.children().map(|child| child.name().to_ascii_lowercase());
        !singular.is_empty() && items.all(|item| singular.ends_with(&item) || item.ends_with(&singular))
    };
    let endings = [("s", ""), ("es", ""), ("ies", "y"), ("List", "")].into_iter();
    let mut singulars =
        endings.filter_map(|(plural, singular)| Some(name.strip_suffix(plural)?.to_ascii_lowercase() + singular));
    lists.iter().any(|list| list == name) || singulars.any(holds_only)
}

pub(super) fn is_control_element(name: &str) -> bool {
    !match_name(&CONTROL_ELEMENTS, name).is_empty()
}

pub(super) fn expect_root(reader: &mut Reader<impl BufRead>, root: &Tag) -> Result<(), xml::Error> {
    match root.name() {
        "EagleML" => Ok(()),
        other => Err(reader.unexpected(format!("expected an EagleML element of {}, found <{other:.200}>", xml::EML))),
    }
}

/// Reads a data file to its end.
pub fn read(reader: &mut Reader<impl BufRead>, visitor: &mut impl Visitor) -> Result<(), xml::Error> {
    let root = reader.root()?;
    expect_root(reader, &root)?;
    let mut buffered = Vec::new();
    while let Some(tag) = reader.next_child()? {
        if let Some(kind) = transaction_kind(tag.name()) {
            read_transaction(reader, kind, &mut buffered, visitor)?;
        } else {
            if !is_control_element(tag.name()) && tag.name() != COMMON_INFORMATION {
                visitor.passed_over(tag.element());
            }
            reader.skip()?;
        }
        reader.renew_budget();
    }
    reader.finish()
}

/// Visits the name of every element that [`read`] may treat as an object, at a fraction of its cost.
pub fn for_each_object_name(
    reader: &mut Reader<impl BufRead>,
    mut visit: impl FnMut(&str) -> io::Result<()>,
) -> Result<(), xml::Error> {
    reader.root()?;
    while let Some(tag) = reader.next_child()? {
        let is_transaction = transaction_kind(tag.name()).is_some();
        while let Some(child) = reader.next_child()? {
            let name = child.name();
            if is_transaction && match_name(&INSTRUCTIONS, name).is_empty() && !HINTS.contains(&name) {
                visit(name).map_err(|error| reader.error(error.into()))?;
            }
            reader.skip_unchecked()?;
            reader.renew_budget();
        }
    }
    Ok(())
}

/// Finds the `correlationId` that a data file gives before its first transaction.
pub fn correlation_id(reader: &mut Reader<impl BufRead>) -> Option<String> {
    reader.root().ok()?;
    loop {
        let tag = reader.next_child().ok()?.filter(|tag| transaction_kind(tag.name()).is_none())?;
        let element = reader.take(&tag).ok()?;
        let own = || element.value().filter(|_| element.name() == "correlationId");
        if let Some(id) = element.child_value("correlationId").or_else(own) {
            return Some(id.into_owned());
        }
    }
}

fn read_transaction(
    reader: &mut Reader<impl BufRead>,
    kind: &str,
    buffered: &mut Vec<(Hints, String)>,
    visitor: &mut impl Visitor,
) -> Result<(), xml::Error> {
    let (mut instructions, mut hints) = (Instructions::default(), Hints::default());
    let (mut buffered_bytes, mut is_passed_on) = (0, false);
    loop {
        reader.renew_budget();
        let tag = reader.next_child()?;
        if let Some(tag) = &tag {
            let element = reader.take(tag)?;
            if hints.read_element(element) {
                continue;
            } else if instructions.read_element(element, &mut hints) {
                if is_passed_on {
                    let name = tag.name();
                    return Err(reader.unexpected(format!("in a transaction this large, <{name}> must come first")));
                }
            } else if element.namespace().is_some() || (!element.has_children() && element.value().is_some()) {
                visitor.passed_over(element);
            } else {
                buffered_bytes += element.as_str().len();
                buffered.push((std::mem::take(&mut hints), element.as_str().to_owned()));
            }
        }
        if tag.is_none() || buffered_bytes > MAX_BUFFERED_BYTES {
            for (hints, body) in buffered.drain(..) {
                let object = Object { hints, is_first: !is_passed_on, ..Object::new(kind, &instructions, body) };
                visitor.object(object).map_err(|error| reader.error(error.into()))?;
                is_passed_on = true;
            }
        }
        if tag.is_none() {
            return Ok(());
        }
    }
}

impl Instructions {
    /// The same instructions, with the action DELETE.
    pub fn deleting(&self) -> Self {
        Self { action: Some("DELETE".into()), ..self.clone() }
    }

    /// Stores `element` and returns true, if it is an instruction.
    pub(in crate::formats) fn read_element(&mut self, element: Element<'_>, hints: &mut Hints) -> bool {
        let field = match match_name(&INSTRUCTIONS, element.name()) {
            "header" | "identifier" => {
                element.children().for_each(|child| _ = self.read_element(child, hints) || hints.read_element(child));
                return true;
            }
            "objectType" => return true,
            "action" => &mut self.action,
            "processingOptions" => &mut self.processing_options,
            "batchKey" => &mut self.batch_key,
            "transactionId" => &mut self.transaction_id,
            _ => return false,
        };
        *field = element.value().map(Cow::into_owned).or(field.take());
        true
    }
}

impl Hints {
    /// Stores `element` and returns true, if it is a hint.
    fn read_element(&mut self, element: Element<'_>) -> bool {
        let text = || element.value().map(Cow::into_owned);
        match element.name() {
            "securityKey" => self.security_key = text(),
            "entityKey" => self.entity_key = text(),
            "unchecked" => self.is_unchecked = text().as_deref().and_then(value::flag) == Some(true),
            _ => return false,
        }
        true
    }
}

/// Copies the transactions of a request into a data file, without the request's envelope and credentials.
#[derive(Default)]
pub(super) struct TransactionCopier {
    begun: bool,
    passed_over: String,
}

impl TransactionCopier {
    pub fn copy(
        &mut self,
        reader: &mut Reader<impl BufRead>,
        transaction: &Tag,
        out: &mut impl Write,
    ) -> Result<(), xml::Error> {
        let root = if std::mem::replace(&mut self.begun, true) { "" } else { "<EagleML>\n" };
        let mut written = write!(out, "{root}{}", transaction.as_str());
        reader.renew_budget();
        while written.is_ok()
            && let Some(tag) = reader.next_child()?
        {
            written = out.write_all(reader.take(&tag)?.as_str().as_bytes());
            reader.renew_budget();
        }
        written.and_then(|()| writeln!(out, "</{}>", transaction.name())).map_err(|error| reader.error(error.into()))
    }

    /// Keeps an unknown element without its content, so that the load can warn about it.
    pub fn pass_over(&mut self, tag: &Tag) {
        if self.passed_over.len() < 10_000 {
            self.passed_over.extend([tag.as_str(), "</", tag.element().written_name(), ">"]);
        }
    }

    /// Ends the data file, and returns whether there was any transaction.
    pub fn finish(self, out: &mut impl Write) -> io::Result<bool> {
        if self.begun {
            writeln!(out, "{}</EagleML>", self.passed_over)?;
        }
        Ok(self.begun)
    }
}
