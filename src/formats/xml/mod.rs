//! Streaming XML in, canonical XML out.
//!
//! [`Reader`] turns any well-formed input into *canonical text*, which [`Element`] then navigates without parsing
//! again. Records are stored, compared and merged in this form. In canonical text:
//!
//! - EagleML elements have no prefix and no namespace declaration.
//! - Any other element or attribute declares its namespace where it stands, so every element can stand alone.
//! - There are no comments, processing instructions, CDATA sections or self-closing tags.
//! - `<` and `>` occur only as the delimiters of tags.
//! - Indentation between elements is gone. All other text is exactly as it was sent.

mod canonical;
mod element;
mod error;
mod reader;
mod source;
mod syntax;
mod writer;

pub use element::Element;
pub use error::{Cause, Error};
pub use reader::{Reader, Tag};
pub use source::{copy_without, encoding_named};
pub(super) use writer::escape_attribute;
pub use writer::{Writer, escape_text};

pub const EML: &str = "http://www.eagleinvsys.com/2011/EagleML-2-0";
pub const WSDL: &str = "http://www.eagleinvsys.com/2011/wsdl/EagleML-2-0";
pub const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";
pub const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

/// Whether an EagleML element can have this name.
pub fn is_name(name: &str) -> bool {
    name.len() <= canonical::MAX_NAME_LENGTH && canonical::check_name(name).is_ok()
}

fn is_blank(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_whitespace())
}

/// Whether XML 1.0 can hold this character at all, even as a reference.
pub fn is_legal(character: char) -> bool {
    !matches!(character, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}
