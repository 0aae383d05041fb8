//! Messages as the Message Router sends them: a JSON array whose elements are strings, or other JSON values.

mod scan;

use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;

pub use scan::Damage;
use scan::scan;

/// A valid JSON array, which all jobs share.
pub struct Batch {
    pub body: Bytes,
    elements: Vec<Range<usize>>,
    texts: OnceLock<Vec<Bytes>>,
}

impl Batch {
    /// Returns the complete messages at the beginning of `bytes`, and the damage that follows them, if any.
    pub fn parse_prefix(bytes: Vec<u8>) -> (Self, Option<Damage>) {
        // Invalid UTF-8 is replaced, so that one bad byte does not lose the messages after it.
        let mut text =
            String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        let (mut elements, damage) = scan(&text);
        if damage.is_some() {
            // A number at the very end is dropped, because its last digits may be missing.
            elements.pop_if(|last| last.end == text.len() && text.ends_with(|each: char| each.is_ascii_digit()));
            close(&mut text, &elements);
        }
        (Self::new(text, elements), damage)
    }

    fn new(text: String, elements: Vec<Range<usize>>) -> Self {
        Self { body: text.into(), elements, texts: OnceLock::new() }
    }

    pub fn count(&self) -> usize {
        self.elements.len()
    }

    /// Estimates how much memory the batch holds.
    pub(super) fn memory_size(&self) -> usize {
        256 + self.body.len() + 48 * self.count()
    }

    /// Returns a message as it is written in the array.
    pub fn element(&self, index: usize) -> &[u8] {
        &self.body[self.elements[index].clone()]
    }

    /// Returns a message as it was published. A string is decoded, and any other value stays JSON.
    pub fn text(&self, index: usize) -> &Bytes {
        let decode = |place: &Range<usize>| {
            let element = self.body.slice(place.clone());
            let unquoted = element.starts_with(b"\"").then(|| serde_json::from_slice::<String>(&element).ok());
            unquoted.flatten().map_or(element, Bytes::from)
        };
        &self.texts.get_or_init(|| self.elements.iter().map(decode).collect())[index]
    }
}

/// A reply of the router that is being received. The router cannot send it again, so a long reply is cut into batches
/// rather than refused.
pub struct Reply {
    unread: Vec<u8>,
    limit: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("a message is damaged, or larger than max_message_size")]
pub struct TooLarge;

impl Reply {
    pub fn new(limit: usize, expected: usize) -> Self {
        Self { unread: Vec::with_capacity(expected.min(limit)), limit }
    }

    /// Adds a chunk, and returns a batch whenever more bytes than the limit have gathered.
    pub fn push(&mut self, chunk: &[u8]) -> Result<Option<Batch>, TooLarge> {
        self.unread.extend_from_slice(chunk);
        if self.unread.len() <= self.limit {
            return Ok(None);
        }
        // The chunk may end inside a character.
        let (whole, rest) = self.unread.split_at(self.unread.iter().rposition(u8::is_ascii).map_or(0, |last| last + 1));
        let mut text = String::from_utf8_lossy(whole).into_owned();
        let (mut elements, _) = scan(&text);
        let after = |element: &Range<usize>| text[element.end..].trim_start().strip_prefix(',');
        elements.pop_if(|last| after(last).is_none());
        self.unread = [b"[", elements.last().and_then(after).ok_or(TooLarge)?.as_bytes(), rest].concat();
        close(&mut text, &elements);
        Ok(Some(Batch::new(text, elements)))
    }

    pub fn finish(self) -> (Batch, Option<Damage>) {
        Batch::parse_prefix(self.unread)
    }
}

/// Ends the array after these elements.
fn close(text: &mut String, elements: &[Range<usize>]) {
    text.truncate(elements.last().map_or(0, |last| last.end));
    text.push_str(if elements.is_empty() { "[]" } else { "]" });
}
