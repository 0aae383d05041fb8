//! Overload, outsize input, files as people save them, and a restore from backup.

mod backup;
mod fuzzed;
mod many_records;
mod outsize;
mod overload;
mod saved_files;

use crate::support::*;

const MIB: usize = 1 << 20;

impl Gateway {
    /// The most memory that the process has held so far.
    fn peak(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
        peak.trim().parse::<usize>().unwrap() << 10
    }

    #[track_caller]
    fn assert_peak_below(&self, bytes: usize) {
        assert!(self.peak() < bytes, "the gateway has held {} MiB", self.peak() / MIB);
    }
}
