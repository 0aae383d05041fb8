//! The identifiers of a message.

use super::Dropped;
use crate::formats::eagleml::{Kind, Message, value};

const PLACEHOLDER: &str = "{GUID}";
const LONGEST_CORRELATION_ID: usize = 200;
/// The most bytes of any id that a task stores.
pub const LONGEST_STORED: usize = 1_000;

/// Fills in `{GUID}`, and gives a data message or a file an id if it has none.
///
/// A file's ids come from its token, so they are the same when it is offered again after a crash.
pub fn complete(message: &mut Message, dropped: Option<&Dropped>) {
    let mut fresh = dropped.map(|file| file.token.clone());
    let mut token = || fresh.get_or_insert_with(value::token).clone();
    if message.correlation_id.is_none() {
        message.correlation_id = match dropped {
            Some(file) => Some(format!("{}_{}", file_stem(&file.name), token())),
            None => (message.kind() == Kind::Data).then(&mut token),
        };
    }
    let ids = [&mut message.correlation_id, &mut message.business_task_id, &mut message.header.message_id];
    for id in ids.into_iter().flatten().filter(|id| id.contains(PLACEHOLDER)) {
        *id = id.replace(PLACEHOLDER, &token());
    }
}

/// Says what is wrong with a correlation id. It must be usable in the name of a file and in a URL.
pub fn problem(correlation_id: &str) -> Option<&'static str> {
    match correlation_id {
        "" => Some("is missing"),
        "." | ".." => Some("must be more than dots"),
        id if id.len() > LONGEST_CORRELATION_ID => Some("is longer than 200 bytes"),
        id if id.contains(['/', '\\']) => Some("must not hold / or \\"),
        id if id.contains(char::is_control) => Some("must not hold a control character"),
        _ => None,
    }
}

/// The part of a name before its extension, with `_` for each character that an id should not hold.
pub fn file_stem(name: &str) -> String {
    let stem = name.split('.').next().unwrap_or_default();
    let shortened = stem[..stem.floor_char_boundary(150)].chars();
    shortened.map(|each| if each.is_alphanumeric() || each == '-' { each } else { '_' }).collect()
}
