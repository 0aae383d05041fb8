//! Receives a request's body, plain or MTOM. A small body stays in memory, and a large one goes into a temporary file.

use std::collections::HashMap;
use std::io::{self, BufReader, Cursor, Read, Seek, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use actix_web::http::StatusCode;
use actix_web::http::header::CONTENT_LENGTH;
use actix_web::{HttpRequest, web};
use bytes::Bytes;
use encoding_rs::Encoding;
use tempfile::SpooledTempFile;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::Problem;
use super::body_limiter::BodyLimiter;
use super::content_encoding::{Decoded, Inflater};
use super::drain::{drain, drain_before};
use super::media_type::MediaType;
use crate::formats::eagleml::{Attachments, Base64Decoder};
use crate::formats::limits::{Exceeded, Limits};
use crate::platform::payloads::Input;

/// Up to this size a body stays in memory, and is parsed without leaving the HTTP worker.
const SMALL: usize = 128 << 10;
/// The multipart parser buffers everything that precedes a part's content, so that is limited. The limit exceeds what
/// one read can bring.
const MAX_UNPARSED: usize = 1 << 20;
const MAX_JSON: usize = 1 << 20;

/// A body that is still coming in.
pub(super) struct IncomingBody<'a> {
    source: Source,
    pub charset: Option<&'static Encoding>,
    head: Vec<u8>,
    is_whole: bool,
    limits: &'a Limits,
    limiter: &'a BodyLimiter,
    received: u64,
    /// The number of bytes that the multipart parser has taken since it last returned any content.
    unparsed: Arc<AtomicUsize>,
    /// The decoder for a part whose Content-Transfer-Encoding is base64.
    base64: Option<Base64Decoder<Vec<u8>>>,
    /// Why the body cannot be read at all.
    refusal: Option<Problem>,
}

enum Source {
    Plain(Decoded),
    /// The parser, the current part, and the task that feeds the parser. The XML is the first part. When the task ends,
    /// it returns the unread rest of the body.
    Multipart(multer::Multipart<'static>, Option<Box<multer::Field<'static>>>, JoinHandle<web::Payload>),
}

/// A body that has arrived.
pub(super) struct Body {
    pub xml: Box<dyn Input>,
    pub parts: Parts,
    pub is_small: bool,
}

impl<'a> IncomingBody<'a> {
    pub fn new(
        request: &HttpRequest,
        payload: web::Payload,
        media: &MediaType,
        limits: &'a Limits,
        limiter: &'a BodyLimiter,
    ) -> Self {
        let unparsed = Arc::<AtomicUsize>::default();
        let (inflater, refusal) =
            Inflater::of(request).map_or_else(|problem| (None, Some(problem)), |each| (each, None));
        let body = Decoded::new(payload, inflater);
        let source = match &media.boundary {
            Some(boundary) => multipart(body, boundary, limits.request_size, unparsed.clone()),
            None => Source::Plain(body),
        };
        let (charset, head) = (media.charset, Vec::new());
        Self { source, charset, head, is_whole: false, limits, limiter, received: 0, unparsed, base64: None, refusal }
    }

    /// Returns the beginning of the XML, which is enough for a SOAP header. No more is read before the caller has
    /// signed in.
    pub async fn head(&mut self) -> Result<&[u8], Problem> {
        self.refusal.take().map_or(Ok(()), Err)?;
        while !self.is_whole && self.head.len() <= SMALL {
            match self.next_chunk().await? {
                Some(chunk) => self.head.extend_from_slice(&chunk),
                None => self.is_whole = true,
            }
        }
        Ok(&self.head)
    }

    pub async fn receive(&mut self, request: &HttpRequest) -> Result<Body, Problem> {
        let declared = request.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        self.check_size(declared.unwrap_or(0))?;
        if self.head().await?.is_empty() {
            return Err(Problem::bad_request("the request has no body; POST an EagleML message"));
        }
        let is_small = self.is_whole && matches!(self.source, Source::Plain(_));
        let xml: Box<dyn Input> = if self.is_whole {
            Box::new(Cursor::new(std::mem::take(&mut self.head)))
        } else {
            let mut file = tempfile::tempfile()?;
            file.write_all(&std::mem::take(&mut self.head))?;
            self.copy_part(&mut file).await?;
            file.rewind()?;
            Box::new(BufReader::with_capacity(64 << 10, file))
        };
        let mut parts = Parts { file: tempfile::spooled_tempfile(SMALL), by_id: HashMap::new() };
        while let Some(id) = self.next_part().await? {
            if parts.by_id.len() as u64 == self.limits.parameters {
                return Err(Exceeded::Parameters(self.limits.parameters).into());
            }
            let start = parts.file.stream_position()?;
            self.copy_part(&mut parts.file).await?;
            parts.by_id.insert(id, start..parts.file.stream_position()?);
        }
        Ok(Body { xml, parts, is_small })
    }

    /// Reads a plain body or the current part, which must be a short text in UTF-8.
    pub async fn small_part(&mut self) -> Result<String, Problem> {
        self.refusal.take().map_or(Ok(()), Err)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = self.next_chunk().await? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_JSON {
                return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "the JSON is larger than 1 MiB"));
            }
        }
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    /// Reads what is left of the body, so that the client gets to see its answer.
    pub async fn drain(self, problem: Option<&Problem>) {
        drop(self.head);
        let payload = match self.source {
            Source::Plain(body) => body.payload,
            Source::Multipart(parts, part, feeder) => {
                drop((part, parts));
                let Ok(payload) = feeder.await else { return };
                payload
            }
        };
        match problem {
            Some(problem) => drain_before(problem, payload, self.limits, self.limiter).await,
            None => drain(payload).await,
        }
    }

    /// Moves to the next part of a form, and returns its name and the name of its file.
    pub async fn next_field(&mut self) -> Result<Option<(String, Option<String>)>, Problem> {
        self.refusal.take().map_or(Ok(()), Err)?;
        self.next_part().await?;
        let Source::Multipart(_, Some(part), _) = &self.source else { return Ok(None) };
        Ok(Some((part.name().unwrap_or_default().into(), part.file_name().map(str::to_owned))))
    }

    pub async fn copy_part(&mut self, out: &mut impl Write) -> Result<(), Problem> {
        while let Some(chunk) = self.next_chunk().await? {
            out.write_all(&chunk)?;
        }
        Ok(())
    }

    /// Moves to the next part of a multipart body, and returns its Content-ID.
    async fn next_part(&mut self) -> Result<Option<String>, Problem> {
        let Source::Multipart(parts, current, _) = &mut self.source else { return Ok(None) };
        *current = None;
        *current = self
            .limiter
            .await_client(parts.next_field())
            .await?
            .map_err(|error| multipart_problem(&error))?
            .map(Box::new);
        self.base64 = current.as_deref().map(transfer_decoder).transpose()?.flatten();
        let id = |part: &multer::Field<'_>| {
            Some(part.headers().get("content-id")?.to_str().ok()?.trim_matches(['<', '>', ' ']).into())
        };
        Ok(current.as_deref().map(|part| id(part).unwrap_or_default()))
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Problem> {
        if matches!(self.source, Source::Multipart(_, None, _)) {
            self.next_part().await?;
            if let Source::Multipart(_, Some(root), _) = &self.source {
                self.charset = root.content_type().and_then(|media| MediaType::parse(media.as_ref()).charset);
            }
        }
        let chunk = match &mut self.source {
            Source::Plain(body) => {
                self.limiter.await_client(body.next()).await?.transpose().map_err(Problem::bad_request)?
            }
            Source::Multipart(_, Some(part), _) => {
                let chunk =
                    self.limiter.await_client(part.chunk()).await?.map_err(|error| multipart_problem(&error))?;
                self.unparsed.store(0, Ordering::Relaxed);
                chunk
            }
            Source::Multipart(_, None, _) => None,
        };
        self.received += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        self.check_size(self.received)?;
        self.undo_transfer_encoding(chunk)
    }

    fn undo_transfer_encoding(&mut self, chunk: Option<Bytes>) -> Result<Option<Bytes>, Problem> {
        let Some(decoder) = &mut self.base64 else { return Ok(chunk) };
        match &chunk {
            Some(chunk) => decoder.write_all(chunk)?,
            None => {
                let unreadable = |problem| Problem::bad_request(format!("a MIME part cannot be decoded: {problem}"));
                decoder.finish()?.map_err(unreadable)?;
            }
        }
        let decoded = std::mem::take(decoder.output());
        Ok((chunk.is_some() || !decoded.is_empty()).then(|| decoded.into()))
    }

    fn check_size(&self, size: u64) -> Result<(), Problem> {
        if size > self.limits.request_size {
            Err(Exceeded::RequestSize(self.limits.request_size).into())
        } else {
            Ok(())
        }
    }
}

fn transfer_decoder(part: &multer::Field<'_>) -> Result<Option<Base64Decoder<Vec<u8>>>, Problem> {
    let name = part.headers().get("content-transfer-encoding").map(|name| String::from_utf8_lossy(name.as_bytes()));
    match name.unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        "" | "binary" | "8bit" | "7bit" => Ok(None),
        "base64" => Ok(Some(Base64Decoder::new(Vec::new()))),
        other => Err(Problem::bad_request(format!(
            "a MIME part has the Content-Transfer-Encoding {other:.40}; send it as binary or base64"
        ))),
    }
}

/// Feeds the multipart parser through a channel. It needs a stream that can move between threads, which actix's stream
/// cannot.
fn multipart(mut body: Decoded, boundary: &str, limit: u64, unparsed: Arc<AtomicUsize>) -> Source {
    let (sender, mut chunks) = mpsc::channel(1);
    let feeder = actix_web::rt::spawn(async move {
        // The task ends when the parser is dropped, so that a silent client cannot keep the connection after the
        // answer.
        while let Some(chunk) = tokio::select! { chunk = body.next() => chunk, () = sender.closed() => None } {
            let chunk = chunk.and_then(|chunk| {
                let is_held = unparsed.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_UNPARSED;
                if is_held { Err("no part begins at the boundary that Content-Type names".into()) } else { Ok(chunk) }
            });
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
        body.payload
    });
    let limit = multer::Constraints::new().size_limit(multer::SizeLimit::new().whole_stream(limit));
    let chunks = futures_util::stream::poll_fn(move |context| chunks.poll_recv(context));
    Source::Multipart(multer::Multipart::with_constraints(chunks, boundary, limit), None, feeder)
}

fn multipart_problem(error: &multer::Error) -> Problem {
    match error {
        multer::Error::StreamSizeExceeded { limit } => Exceeded::RequestSize(*limit).into(),
        multer::Error::StreamReadFailed(cause) => {
            Problem::bad_request(format!("the multipart body cannot be read: {cause}"))
        }
        _ => Problem::bad_request(format!("the multipart body cannot be read: {error}")),
    }
}

/// MTOM attachments, one after the other in one file.
pub(super) struct Parts {
    file: SpooledTempFile,
    by_id: HashMap<String, Range<u64>>,
}

impl Attachments for Parts {
    fn copy(&mut self, href: &str, out: &mut dyn Write) -> Option<io::Result<u64>> {
        let id = percent_encoding::percent_decode_str(href.strip_prefix("cid:")?).decode_utf8_lossy();
        let part = self.by_id.get(&*id)?;
        let start = self.file.seek(io::SeekFrom::Start(part.start));
        Some(start.and_then(|_| io::copy(&mut (&mut self.file).take(part.end - part.start), out)))
    }
}
