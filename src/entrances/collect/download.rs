//! Copies a partner's file into a payload, and finds out what its content says about being whole.

use std::io::{self, Write};

use crate::delivery::transport::Connection;
use crate::formats::archive::{self, Completeness, Format, GapFinder};
use crate::platform::arrivals::{Arrivals, decode, decoded_name};
use crate::platform::payloads::Spool;
use crate::queue::Fault;

pub(super) enum Download {
    /// All of the file that was listed, which its writer may still go on with.
    Whole(Box<FileCopy>),
    /// Says how the file differs from the listed one.
    Missed(String),
}

pub(super) struct FileCopy {
    pub content: Spool,
    pub hash: blake3::Hash,
    pub ending: Ending,
    /// The version of the file after the download, or `None` if it was gone by then.
    pub version: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Ending {
    /// The format has an end, and the file has reached it.
    Proven,
    /// The format has no end. A table, for example, may stop after any line.
    Plausible,
    Missing,
}

pub(super) async fn run(
    server: &mut Connection,
    arrivals: &Arrivals,
    name: &str,
    size: u64,
) -> Result<Download, Fault> {
    let (arrivals, name) = (arrivals.clone(), name.to_owned());
    let download = server.run(move |transport| {
        let source = transport.source()?;
        let finder = GapFinder { out: arrivals.payloads.spool(), has_gap: false };
        let (before, mut out) = (source.version(&name)?, Hashing { out: finder, hasher: blake3::Hasher::new() });
        if !source.download(&name, &mut out)? {
            return Ok(Download::Missed("it is listed, but the server does not give it out".into()));
        }
        let (version, Hashing { out: GapFinder { out: mut content, has_gap }, hasher }) = (source.version(&name)?, out);
        if hasher.count() != size {
            return Ok(Download::Missed(format!("it is listed with {size} bytes, but has {}", hasher.count())));
        }
        if version.is_some() && version != before {
            return Ok(Download::Missed("it changes while it is read".into()));
        }
        let is_cut = decoded_name(&name).is_some() && !decode_in_place(&arrivals, &mut content)?;
        let ending = if is_cut { Ending::Missing } else { ending(&arrivals, &mut content, has_gap)? };
        Ok(Download::Whole(Box::new(FileCopy { content, hash: hasher.finalize(), ending, version })))
    });
    download.await
}

/// Returns false if the text is not whole base64. It then stays as it is, for its load to report.
fn decode_in_place(arrivals: &Arrivals, content: &mut Spool) -> io::Result<bool> {
    let mut decoded = arrivals.payloads.spool();
    let problem = decode(&mut content.reread()?, &mut decoded)?;
    if problem.is_none() {
        *content = decoded;
    }
    Ok(problem.is_none())
}

fn ending(arrivals: &Arrivals, content: &mut Spool, has_gap: bool) -> io::Result<Ending> {
    let is_plain = Format::of(&mut content.reread()?)? == Format::Plain;
    let completeness = archive::completeness_given(content.reread()?, has_gap, &arrivals.limits)?;
    Ok(match completeness {
        Completeness::Complete => Ending::Proven,
        Completeness::EndsEarly | Completeness::EndsInLine => Ending::Missing,
        Completeness::Unknown if is_plain && has_gap => Ending::Missing,
        Completeness::Unknown | Completeness::Damaged => Ending::Plausible,
    })
}

struct Hashing<W> {
    out: W,
    hasher: blake3::Hasher,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&length| _ = self.hasher.update(&bytes[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
