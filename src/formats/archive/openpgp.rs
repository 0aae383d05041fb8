//! Recognises an OpenPGP message, and tells without a key whether it is whole. RFC 9580 describes the packets.

use std::io::{self, BufRead, Read};

use super::Completeness;

const ARMOR_BEGINNINGS: [&str; 2] = ["-----BEGIN PGP MESSAGE-----", "-----BEGIN PGP SIGNED MESSAGE-----"];
const ARMOR_ENDINGS: [&str; 2] = ["-----END PGP MESSAGE-----", "-----END PGP SIGNATURE-----"];

/// The tags of the packets.
const KEY_FOR_RECIPIENT: u8 = 1;
const SIGNATURE: u8 = 2;
const KEY_FOR_PASSPHRASE: u8 = 3;
const SIGNATURE_AHEAD: u8 = 4;
const COMPRESSED: u8 = 8;
const MARKER: u8 = 10;
const LITERAL: u8 = 11;
const ENCRYPTED: [u8; 3] = [9, 18, 20];

enum Length {
    Whole(u32),
    /// Another length follows after this many bytes.
    Partial(u32),
    ToEndOfFile,
}

/// A packet's first byte is also a letter, such as `Ä` or `£`. But its body begins with a byte that no text has there.
pub(super) fn begins_message(mut head: &[u8]) -> bool {
    is_armored(head)
        || matches!(
            (read_header(&mut head), head),
            (Ok((KEY_FOR_RECIPIENT | SIGNATURE | KEY_FOR_PASSPHRASE | SIGNATURE_AHEAD, _)), [2..=6, ..])
                | (Ok((COMPRESSED, _)), [1..=3, ..])
                | (Ok((MARKER, _)), [b'P', b'G', b'P', ..])
        )
}

pub fn is_armored(head: &[u8]) -> bool {
    // Windows editors and shells put a byte-order mark before the text, and some write it as UTF-16.
    let text = encoding_rs::UTF_8.decode(&head[..head.len().min(128)]).0;
    ARMOR_BEGINNINGS.iter().any(|beginning| text.trim_start().starts_with(beginning))
}

pub(super) fn completeness(mut input: impl BufRead, has_gap: bool) -> io::Result<Completeness> {
    let read = if is_armored(input.fill_buf()?) { read_armor(input, has_gap) } else { read_packets(input, has_gap) };
    match read {
        Err(error) if error.raw_os_error().is_none() => Ok(Completeness::EndsEarly),
        read => read,
    }
}

fn read_armor(input: impl Read, has_gap: bool) -> io::Result<Completeness> {
    let (mut text, mut tail) = (encoding_rs_io::DecodeReaderBytes::new(input), Vec::new());
    while (&mut text).take(64 << 10).read_to_end(&mut tail)? > 0 {
        tail.drain(..tail.len().saturating_sub(256));
    }
    let is_closed = ARMOR_ENDINGS.iter().any(|ending| memchr::memmem::find(&tail, ending.as_bytes()).is_some());
    Ok(if is_closed && !has_gap { Completeness::Complete } else { Completeness::EndsEarly })
}

fn read_packets(mut input: impl BufRead, has_gap: bool) -> io::Result<Completeness> {
    let mut last_tags = [0; 2];
    while !input.fill_buf()?.is_empty() {
        let (tag, mut length) = read_header(&mut input)?;
        while let Length::Partial(bytes) = length {
            skip(&mut input, bytes)?;
            length = read_length(&mut input)?;
        }
        let Length::Whole(bytes) = length else { return Ok(Completeness::Unknown) };
        skip(&mut input, bytes)?;
        last_tags = [last_tags[1], tag];
    }
    Ok(match last_tags {
        [_, last] if ENCRYPTED.contains(&last) && !has_gap => Completeness::Complete,
        [LITERAL | SIGNATURE, SIGNATURE] | [_, COMPRESSED | LITERAL] => Completeness::Unknown,
        _ => Completeness::EndsEarly,
    })
}

fn read_header(input: &mut impl Read) -> io::Result<(u8, Length)> {
    let first = read_number(input, 1)? as u8;
    Ok(match (first >> 6, first & 3) {
        (3, _) => (first & 63, read_length(input)?),
        (2, 3) => ((first >> 2) & 15, Length::ToEndOfFile),
        (2, size) => ((first >> 2) & 15, Length::Whole(read_number(input, 1 << size)?)),
        _ => return Err(io::ErrorKind::InvalidData.into()),
    })
}

fn read_length(input: &mut impl Read) -> io::Result<Length> {
    Ok(match read_number(input, 1)? {
        first @ ..192 => Length::Whole(first),
        first @ 192..224 => Length::Whole(((first - 192) << 8) + read_number(input, 1)? + 192),
        first @ 224..255 => Length::Partial(1 << (first & 31)),
        _ => Length::Whole(read_number(input, 4)?),
    })
}

fn read_number(input: &mut impl Read, size: usize) -> io::Result<u32> {
    let mut bytes = [0; 4];
    input.read_exact(&mut bytes[4 - size..]).map(|()| u32::from_be_bytes(bytes))
}

fn skip(input: &mut impl Read, bytes: u32) -> io::Result<()> {
    let skipped = io::copy(&mut input.take(bytes.into()), &mut io::sink())?;
    if skipped == u64::from(bytes) { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
