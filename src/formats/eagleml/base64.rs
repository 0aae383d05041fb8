//! Decodes base64 as a stream.

use std::io::{self, Write};

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

const ENGINE: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Decodes the base64 that is written to it, and ignores white space.
///
/// Bad input is not a write error: the rest of the message must still be read, so that its sender gets an answer.
pub struct Base64Decoder<W> {
    output: W,
    pending: Vec<u8>,
    decoded: Vec<u8>,
    length: u64,
    problem: Option<NotBase64>,
}

#[derive(Debug, thiserror::Error)]
pub enum NotBase64 {
    #[error("it is not base64: character {0} is '{character}'", character = .1.escape_ascii())]
    Character(u64, u8),
    #[error("its base64 is cut short")]
    CutShort,
}

impl<W: Write> Base64Decoder<W> {
    pub fn new(output: W) -> Self {
        Self { output, pending: Vec::new(), decoded: Vec::new(), length: 0, problem: None }
    }

    /// Returns the number of bytes decoded, or what is wrong with the text.
    pub fn finish(&mut self) -> io::Result<Result<u64, NotBase64>> {
        self.decode(self.pending.len())?;
        Ok(self.problem.take().map_or(Ok(self.length), Err))
    }

    pub fn output(&mut self) -> &mut W {
        &mut self.output
    }

    fn decode(&mut self, length: usize) -> io::Result<()> {
        self.decoded.clear();
        if self.problem.is_none() {
            match ENGINE.decode_vec(&self.pending[..length], &mut self.decoded) {
                Ok(()) => self.output.write_all(&self.decoded)?,
                Err(base64::DecodeError::InvalidByte(offset, byte)) => {
                    self.problem = Some(NotBase64::Character(self.length / 3 * 4 + offset as u64 + 1, byte));
                }
                Err(_) => self.problem = Some(NotBase64::CutShort),
            }
        }
        self.length += self.decoded.len() as u64;
        self.pending.drain(..length);
        Ok(())
    }
}

impl<W: Write> Write for Base64Decoder<W> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        for run in text.split(u8::is_ascii_whitespace) {
            self.pending.extend_from_slice(run);
        }
        if self.pending.len() >= 1 << 16 {
            self.decode(self.pending.len() / 4 * 4)?;
        }
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
