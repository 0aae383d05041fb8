//! Reads a gzip, and finds out early whether it inflates past the limit.
//!
//! A gzip does not tell its size. Inflating alone is many times faster than parsing and storing what comes out, so one
//! that is on course for the limit is measured first.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use flate2::bufread::MultiGzDecoder;

use crate::limits::Exceeded;

/// After so many inflated bytes, the size is estimated again.
const ESTIMATE_INTERVAL: u64 = 4 << 20;
const SKIP_BUFFER: usize = 256 << 10;

pub(super) struct Gunzip<R> {
    decoder: MultiGzDecoder<R>,
    length: u64,
    limit: u64,
    inflated: u64,
    next_estimate: u64,
}

/// How far [`Gunzip::skip`] has come.
pub(super) enum Skipped {
    All,
    UntilOnCourseForLimit,
}

impl<R: BufRead + Seek> Gunzip<R> {
    pub fn new(mut input: R, limit: u64) -> io::Result<Self> {
        let length = input.seek(SeekFrom::End(0))?;
        input.rewind()?;
        Ok(Self { decoder: MultiGzDecoder::new(input), length, limit, inflated: 0, next_estimate: ESTIMATE_INTERVAL })
    }

    pub fn skip(mut self) -> io::Result<Skipped> {
        loop {
            let skipped = skip(&mut self.decoder, ESTIMATE_INTERVAL)?;
            self.inflated += skipped;
            if skipped < ESTIMATE_INTERVAL {
                return Ok(Skipped::All);
            }
            if self.is_on_course_for_limit()? {
                return Ok(Skipped::UntilOnCourseForLimit);
            }
        }
    }

    /// Whether it passes the limit if the rest is compressed like what has been read.
    fn is_on_course_for_limit(&mut self) -> io::Result<bool> {
        let consumed = self.decoder.get_mut().stream_position()?;
        Ok(u128::from(self.inflated) * u128::from(self.length) > u128::from(self.limit) * u128::from(consumed))
    }

    fn measure(&mut self) -> io::Result<()> {
        let input = self.decoder.get_mut();
        let position = input.stream_position()?;
        input.rewind()?;
        // Damage is left for the real reading to report.
        let size = skip(MultiGzDecoder::new(&mut *input), self.limit.saturating_add(1)).unwrap_or_default();
        input.seek(SeekFrom::Start(position))?;
        if size > self.limit { Err(io::Error::other(Exceeded::InflatedSize(self.limit))) } else { Ok(()) }
    }
}

impl<R: BufRead + Seek> Read for Gunzip<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.inflated >= self.next_estimate {
            self.next_estimate = self.inflated + ESTIMATE_INTERVAL;
            if self.is_on_course_for_limit()? {
                self.next_estimate = u64::MAX;
                self.measure()?;
            }
        }
        self.decoder.read(into).inspect(|&length| self.inflated += length as u64)
    }
}

fn skip(input: impl Read, most: u64) -> io::Result<u64> {
    io::copy(&mut BufReader::with_capacity(SKIP_BUFFER, input.take(most)), &mut io::sink())
}
