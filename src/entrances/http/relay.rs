//! Streams a reply through a temporary file.
//!
//! The reply is written at the database's pace and read at the client's. So a client that is slow, or stops reading,
//! holds neither a connection nor a snapshot.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use actix_web::body::{BodyStream, BoxBody};
use bytes::Bytes;
use tokio::sync::watch;

use super::Problem;
use crate::queue::Fault;
use crate::workflows::extract::Output;

/// A reply up to this size needs no file, and is sent with its length.
const SMALL: usize = 64 << 10;
const CHUNK: u64 = 256 << 10;

#[derive(Default)]
struct Written {
    file: Option<Arc<File>>,
    length: u64,
    /// Set when the reply is complete. It holds the whole of a small reply, or the error.
    end: Option<Result<Vec<u8>, String>>,
}

pub(super) struct Relay {
    small: Vec<u8>,
    written: watch::Sender<Written>,
}

impl Output for Relay {}

impl Write for Relay {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = self.written.borrow().file.clone();
        self.small.extend_from_slice(bytes);
        if file.is_some() || self.small.len() > SMALL {
            let file = file.map_or_else(|| tempfile::tempfile().map(Arc::new), Ok)?;
            (&*file).write_all(&self.small)?;
            let length = self.small.drain(..).len() as u64;
            self.written.send_modify(|written| (written.file, written.length) = (Some(file), written.length + length));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns the body that `produce` writes. `produce` is stopped when the client goes away.
///
/// A fault before the first bytes becomes an error status. A later fault cuts the connection, so that the client cannot
/// mistake a part for the whole.
pub(super) async fn body<F>(produce: impl FnOnce(Relay) -> F) -> Result<BoxBody, Problem>
where
    F: Future<Output = Result<Relay, Fault>> + 'static,
{
    let (written, mut progress) = watch::channel(Written::default());
    let producing = produce(Relay { small: Vec::new(), written: written.clone() });
    actix_web::rt::spawn(async move {
        tokio::select! {
            end = producing => written.send_modify(|written| written.end = Some(end.map(|relay| relay.small).map_err(|fault| fault.to_string()))),
            () = written.closed() => {}
        }
    });
    match &*progress
        .wait_for(|written| written.file.is_some() || written.end.is_some())
        .await
        .map_err(Problem::unavailable)?
    {
        Written { end: Some(Err(fault)), .. } => return Err(Problem::unavailable(fault)),
        Written { end: Some(Ok(small)), file: None, .. } => return Ok(BoxBody::new(small.clone())),
        _ => {}
    }
    Ok(BoxBody::new(BodyStream::new(futures_util::stream::try_unfold((progress, 0), next_chunk))))
}

type Position = (watch::Receiver<Written>, u64);

async fn next_chunk((mut progress, sent): Position) -> io::Result<Option<(Bytes, Position)>> {
    let chunk = match &*progress
        .wait_for(|written| written.length > sent || written.end.is_some())
        .await
        .map_err(io::Error::other)?
    {
        Written { end: Some(Err(fault)), .. } => return Err(io::Error::other(fault.clone())),
        Written { file: Some(file), length, .. } if *length > sent => {
            let mut chunk = vec![0; CHUNK.min(length - sent) as usize];
            file.read_exact_at(&mut chunk, sent).map(|()| chunk)?
        }
        _ => return Ok(None),
    };
    let sent = sent + chunk.len() as u64;
    Ok(Some((chunk.into(), (progress, sent))))
}
