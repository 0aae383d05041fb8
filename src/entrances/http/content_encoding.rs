//! Undoes the Content-Encoding of a request's body.

use std::io::{self, Write};

use actix_web::http::StatusCode;
use actix_web::http::header::CONTENT_ENCODING;
use actix_web::{HttpRequest, web};
use bytes::{Buf, Bytes};
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use futures_util::StreamExt;

use super::Problem;

pub(super) struct Decoded {
    pub payload: web::Payload,
    inflater: Option<Box<Inflater>>,
    /// Bytes that have been received, but not inflated yet.
    pending: Bytes,
}

pub(super) enum Inflater {
    Gzip(MultiGzDecoder<Vec<u8>>),
    Deflate(ZlibDecoder<Vec<u8>>),
}

impl Inflater {
    pub fn of(request: &HttpRequest) -> Result<Option<Self>, Problem> {
        let Some(header) = request.headers().get(CONTENT_ENCODING) else { return Ok(None) };
        match String::from_utf8_lossy(header.as_bytes()).trim().to_ascii_lowercase().as_str() {
            "gzip" | "x-gzip" => Ok(Some(Self::Gzip(MultiGzDecoder::new(Vec::new())))),
            "deflate" => Ok(Some(Self::Deflate(ZlibDecoder::new(Vec::new())))),
            // Some clients put their charset here.
            name if matches!(name, "" | "identity") || crate::formats::xml::encoding_named(name).is_some() => Ok(None),
            name => Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("the Content-Encoding {name:.40} is not supported; use gzip, deflate or none"),
            )),
        }
    }

    /// Inflates some of the input. One write fills no more than the decoder's buffer, however well the input is
    /// compressed.
    fn step(&mut self, input: &mut Bytes) -> io::Result<Vec<u8>> {
        let (taken, out) = match self {
            Self::Gzip(decoder) => (decoder.write(input)?, decoder.get_mut()),
            Self::Deflate(decoder) => (decoder.write(input)?, decoder.get_mut()),
        };
        if taken == 0 && !input.is_empty() {
            return Err(io::Error::other("other bytes follow its end"));
        }
        input.advance(taken);
        Ok(std::mem::take(out))
    }

    fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(decoder) => decoder.finish(),
            Self::Deflate(decoder) => decoder.finish(),
        }
    }
}

impl Decoded {
    pub fn new(payload: web::Payload, inflater: Option<Inflater>) -> Self {
        Self { payload, inflater: inflater.map(Box::new), pending: Bytes::new() }
    }

    /// Returns the next chunk, which may be empty. No data is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<Result<Bytes, String>> {
        let Some(inflater) = &mut self.inflater else {
            return Some(self.payload.next().await?.map_err(|error| error.to_string()));
        };
        // Yield now and then, because a small input may take long to inflate, and other requests share this thread.
        tokio::task::coop::consume_budget().await;
        if self.pending.is_empty() {
            match self.payload.next().await {
                Some(Ok(chunk)) => self.pending = chunk,
                Some(Err(error)) => return Some(Err(error.to_string())),
                None => return Some(with_context(self.inflater.take()?.finish())),
            }
        }
        Some(with_context(inflater.step(&mut self.pending)))
    }
}

fn with_context(inflated: io::Result<Vec<u8>>) -> Result<Bytes, String> {
    inflated.map(Bytes::from).map_err(|error| format!("the body does not fit its Content-Encoding: {error}"))
}
