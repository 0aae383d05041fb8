//! Reads a gzip, and finds out early whether it inflates past the limit.
//!
//! A gzip does not state its size. Inflating is many times faster than parsing and storing the result. So if a gzip
//! seems likely to pass the limit, it is first inflated only to measure it.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use flate2::bufread::GzDecoder;

use crate::formats::limits::Exceeded;

/// The size is estimated again each time this many bytes have been inflated.
const ESTIMATE_INTERVAL: u64 = 4 << 20;
const SKIP_BUFFER: usize = 256 << 10;

pub(super) struct Gunzip<R> {
    decoder: Members<R>,
    length: u64,
    limit: u64,
    inflated: u64,
    next_estimate: u64,
}

/// How much [`Gunzip::skip`] has read.
pub(super) enum Skipped {
    All,
    AllButPadding,
    UntilLikelyOverLimit,
}

impl<R: BufRead + Seek> Gunzip<R> {
    pub fn new(mut input: R, limit: u64) -> io::Result<Self> {
        let length = input.seek(SeekFrom::End(0))?;
        input.rewind()?;
        Ok(Self { decoder: Members::new(input), length, limit, inflated: 0, next_estimate: ESTIMATE_INTERVAL })
    }

    pub fn skip(mut self) -> io::Result<Skipped> {
        loop {
            let skipped = skip(&mut self.decoder, ESTIMATE_INTERVAL)?;
            self.inflated += skipped;
            if skipped < ESTIMATE_INTERVAL {
                return Ok(if self.decoder.is_padded { Skipped::AllButPadding } else { Skipped::All });
            }
            if self.is_likely_over_limit()? {
                return Ok(Skipped::UntilLikelyOverLimit);
            }
        }
    }

    /// Whether the gzip will pass the limit, if the rest is compressed as well as the part that has been read.
    fn is_likely_over_limit(&mut self) -> io::Result<bool> {
        let consumed = self.decoder.get_mut().stream_position()?;
        Ok(u128::from(self.inflated) * u128::from(self.length) > u128::from(self.limit) * u128::from(consumed))
    }

    fn measure(&mut self) -> io::Result<()> {
        let input = self.decoder.get_mut();
        let position = input.stream_position()?;
        input.rewind()?;
        // Damage is left for the real reading to report.
        let size = skip(Members::new(&mut *input), self.limit.saturating_add(1)).unwrap_or_default();
        input.seek(SeekFrom::Start(position))?;
        if size > self.limit { Err(io::Error::other(Exceeded::InflatedSize(self.limit))) } else { Ok(()) }
    }
}

impl<R: BufRead + Seek> Read for Gunzip<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.inflated >= self.next_estimate {
            self.next_estimate = self.inflated + ESTIMATE_INTERVAL;
            if self.is_likely_over_limit()? {
                self.next_estimate = u64::MAX;
                self.measure()?;
            }
        }
        self.decoder.read(into).inspect(|&length| self.inflated += length as u64)
    }
}

/// Reads the members of a gzip one after the other. Like `gzip`, and unlike flate2, it accepts zeros after the last
/// member.
struct Members<R> {
    /// This is `None` only for a moment, between two members.
    member: Option<GzDecoder<R>>,
    is_padded: bool,
}

impl<R: BufRead> Members<R> {
    fn new(input: R) -> Self {
        Self { member: Some(GzDecoder::new(input)), is_padded: false }
    }

    fn member(&mut self) -> &mut GzDecoder<R> {
        self.member.as_mut().expect("a member is being read")
    }

    fn get_mut(&mut self) -> &mut R {
        self.member().get_mut()
    }
}

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            let (length, is_padded) = (self.member().read(into)?, self.is_padded);
            if length > 0 || into.is_empty() {
                return Ok(length);
            }
            match self.get_mut().fill_buf()? {
                [] => return Ok(0),
                [0x1f, ..] if !is_padded => {
                    self.member = self.member.take().map(|last| GzDecoder::new(last.into_inner()))
                }
                rest if rest.iter().all(|&byte| byte == 0) => {
                    let length = rest.len();
                    self.get_mut().consume(length);
                    self.is_padded = true;
                }
                _ => return Err(io::Error::new(io::ErrorKind::InvalidData, "other bytes follow the end of the gzip")),
            }
        }
    }
}

fn skip(input: impl Read, most: u64) -> io::Result<u64> {
    io::copy(&mut BufReader::with_capacity(SKIP_BUFFER, input.take(most)), &mut io::sink())
}
