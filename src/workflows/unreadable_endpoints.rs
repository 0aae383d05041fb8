//! The streams whose endpoints this node cannot read now.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// For each stream, since when its reads have failed, and the latest problem.
#[derive(Default)]
pub struct UnreadableEndpoints(Mutex<HashMap<String, (Instant, String)>>);

impl UnreadableEndpoints {
    /// Notes the outcome of a read.
    pub fn note(&self, stream: &str, problem: Option<&str>) {
        let mut streams = self.0.lock();
        let since = streams.remove(stream).map_or_else(Instant::now, |(since, _)| since);
        streams.extend(problem.map(|problem| (stream.into(), (since, problem.into()))));
    }

    /// Returns the streams whose reads have failed for longer than `time`, each with its problem.
    pub fn longer_than(&self, time: Duration) -> Vec<(String, String)> {
        let streams = self.0.lock();
        let failing = streams.iter().filter(|(_, (since, _))| since.elapsed() > time);
        failing.map(|(stream, (_, problem))| (stream.clone(), problem.clone())).collect()
    }
}
