//! The input of `ActionType=ACQUIRE`: several staged files, which become one zip when all of them are there.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{Arrival, Input, POLL, SLOWEST_POLL, unstage};
use crate::formats::eagleml::{Code, Content, data, value};
use crate::formats::xml::Reader;
use crate::platform::arrivals::{self, Found, SourceFile, decoded_name, is_temporary};
use crate::platform::payloads::Spool;
use crate::queue::{Fault, Lease};
use crate::workflows::Context;
use crate::workflows::request::{Request, ids};

enum Parts {
    Packed(Box<Spool>, Vec<SourceFile>),
    /// Holds the names of those that have arrived.
    Missing(Vec<String>),
    Unfinished,
}

impl Input {
    pub(in crate::workflows) fn take_parts(request: &mut Request<'_>) -> Option<Self> {
        let (limit, expires_at) = (request.context.arrivals.limits.archive_members, request.expiry());
        let parameters = &mut request.parameters;
        parameters.choice("DeliveryMethod", &[("FILE", ())]);
        if request.message.content != Content::None {
            parameters.refuse(Code::BadParameter, "ActionType=ACQUIRE takes its files from staging, and has no Data.");
        }
        let Some(given) = parameters.take("TotalDataParts") else {
            parameters.refuse(Code::MissingParameter, "TotalDataParts is missing. It says how many files to load.");
            return None;
        };
        let parts = given.parse().ok().filter(|parts| (1..=limit).contains(parts));
        if parts.is_none() {
            parameters.refuse(Code::BadParameter, format!("TotalDataParts \"{given:.60}\" is not from 1 to {limit}."));
        }
        let name = format!("{}.zip", ids::file_stem(request.message.correlation_id.as_deref()?));
        Some(Self { name, parts: Some(parts?), expires_at, ..Self::default() })
    }
}

pub(super) async fn arrival(
    context: &Arc<Context>,
    lease: &Lease,
    total: u64,
    deadline: DateTime<Utc>,
) -> Result<Arrival, Fault> {
    let (task, started) = (&lease.task, Instant::now());
    let (shared, id) = (context.clone(), task.identity.correlation_id.clone());
    match tokio::task::spawn_blocking(move || pack(&shared, &id, total)).await?? {
        Parts::Packed(zip, originals) => {
            let payload = zip.keep().await?;
            lease.attach_with_key(&payload, &originals[0].key).await?;
            for original in originals.into_iter().rev() {
                unstage(lease.pool(), task.id, original).await;
            }
            Ok(Arrival::Here(payload))
        }
        Parts::Missing(names) if task.now >= deadline => Err(Fault::Permanent(format!(
            "only {} of its {total} parts arrived in {} by {} ({:.500}). A part has the correlationId in its name or \
             its header. Put the others there and retry the task",
            names.len(),
            context.staging_folder.display(),
            value::timestamp(deadline),
            if names.is_empty() { "none".into() } else { names.join(", ") },
        ))),
        // Each look opens all staged files, so a task that has waited long looks less often.
        Parts::Missing(_) | Parts::Unfinished => {
            let waited = (task.now - task.accepted_at).to_std().unwrap_or(Duration::ZERO);
            Ok(Arrival::LookAgainIn((waited / 4).clamp(POLL, SLOWEST_POLL).max(started.elapsed() * 4)))
        }
    }
}

fn pack(context: &Context, id: &str, total: u64) -> Result<Parts, Fault> {
    let parts = staged_parts(context, id)?;
    let names: Vec<String> = parts.iter().map(|(name, _)| name.clone()).collect();
    if (names.len() as u64) < total {
        return Ok(Parts::Missing(names));
    } else if names.len() as u64 > total {
        return Err(Fault::Permanent(format!(
            "TotalDataParts is {total}, but {} staged files have its correlationId ({:.500}). Remove those that do not \
             belong to it, and retry the task",
            names.len(),
            names.join(", ")
        )));
    }
    let (mut zip, mut originals) = (ZipWriter::new(context.arrivals.payloads.spool()), Vec::new());
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, path) in parts {
        match context.arrivals.take(&path, None)? {
            Found::Ready(mut copy, original) => {
                zip.start_file(decoded_name(&name).unwrap_or(&name), stored).map_err(io::Error::from)?;
                io::copy(&mut copy.reread()?, &mut zip)?;
                originals.push(original);
            }
            Found::Missing | Found::Unfinished => return Ok(Parts::Unfinished),
            Found::Unusable(problem) => return Err(Fault::Permanent(format!("{name} cannot be used: {problem}"))),
        }
    }
    Ok(Parts::Packed(Box::new(zip.finish().map_err(io::Error::from)?), originals))
}

/// The staged files of this correlation id, in the order of their numbers.
fn staged_parts(context: &Context, id: &str) -> io::Result<Vec<(String, PathBuf)>> {
    let has_id_in_header = |path: &PathBuf| {
        let Ok((file, _)) = arrivals::open(path) else { return false };
        data::correlation_id(&mut Reader::new(file, None, &context.arrivals.limits)).as_deref() == Some(id)
    };
    let mut parts = Vec::new();
    for entry in fs::read_dir(&context.staging_folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if !is_temporary(&name) && !path.is_dir() && (has_word(&name, id) || has_id_in_header(&path)) {
            parts.push((name, path));
        }
    }
    parts.sort_by_cached_key(|(name, _)| with_padded_numbers(name));
    Ok(parts)
}

/// `RUN1` is a word of `RUN1_a.xml`, but not of `RUN12_a.xml`.
fn has_word(name: &str, word: &str) -> bool {
    name.match_indices(word).any(|(at, _)| {
        !name[..at].ends_with(char::is_alphanumeric) && !name[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}

/// Makes `part2` sort before `part10`, since a later record of a key overrides an earlier one.
fn with_padded_numbers(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 20_usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padding(run)).chain(run.iter().copied())).collect()
}
