//! Finds the elements of a JSON array, and checks them.

use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

const BLOCK: usize = 32;

#[derive(Debug, thiserror::Error)]
#[error("it is cut off or no JSON array after {0} bytes")]
pub struct Damage(usize);

/// Returns the ranges of the elements, up to the first damage.
pub fn scan(text: &str) -> (Vec<Range<usize>>, Option<Damage>) {
    let (mut elements, mut rest) = (Vec::new(), text);
    let is_whole = read_array(&mut rest, |length, left| elements.push(text.len() - left..text.len() - left + length));
    (elements, (!is_whole).then(|| Damage(text.len() - rest.len())))
}

/// Returns whether the array is complete. `found` gets the length of each element, and the length of the text from that
/// element on.
fn read_array(rest: &mut &str, mut found: impl FnMut(usize, usize)) -> bool {
    if !take(rest, '[') {
        return false;
    }
    let mut is_closed = take(rest, ']');
    while !is_closed {
        let Some(length) = plain_string_length(rest.as_bytes()).or_else(|| value_length(rest)) else { return false };
        found(length, rest.len());
        *rest = &rest[length..];
        is_closed = take(rest, ']');
        if !is_closed && !take(rest, ',') {
            return false;
        }
    }
    rest.is_empty()
}

/// If `sign` comes next, skips it and the white space around it, and returns true.
fn take(rest: &mut &str, sign: char) -> bool {
    const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];
    let after = rest.trim_start_matches(SPACE).strip_prefix(sign);
    after.map(|after| *rest = after.trim_start_matches(SPACE)).is_some()
}

fn value_length(text: &str) -> Option<usize> {
    Some(<&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()?.get().len())
}

/// A fast path for the usual message, which is JSON inside a string. serde_json would stop at each of its many quotes.
///
/// Before the first `\\`, every backslash begins an escape. So each byte can be judged by the byte before it, and the
/// compiler vectorises that test over a block.
fn plain_string_length(text: &[u8]) -> Option<usize> {
    let goes_on = |(&before, &byte): (&u8, &u8)| {
        let is_short_escape = (byte == b'"') | (byte == b'n') | (byte == b'r') | (byte == b't') | (byte == b'/');
        ((before == b'\\') & is_short_escape) | ((before != b'\\') & (byte != b'"') & (byte >= b' '))
    };
    let inside = text.strip_prefix(b"\"")?;
    let blocks = text.as_chunks::<BLOCK>().0.iter().zip(inside.as_chunks::<BLOCK>().0);
    let plain =
        blocks.take_while(|(before, bytes)| before.iter().zip(*bytes).fold(true, |all, pair| all & goes_on(pair)));
    let skipped = BLOCK * plain.count();
    let end = skipped + text[skipped..].iter().zip(&inside[skipped..]).position(|pair| !goes_on(pair))?;
    (inside[end] == b'"').then_some(end + 2)
}
