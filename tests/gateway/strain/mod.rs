//! Overload, outsize input, files as people save them, and a restore from backup.

mod backup;
mod fuzzed;
mod outsize;
mod overload;
mod saved_files;

use crate::support::*;

const MIB: usize = 1 << 20;

impl Gateway {
    /// The most memory that the process has held so far.
    #[track_caller]
    fn assert_peak_below(&self, bytes: usize) {
        let status = |pid: &str, field: &str| {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            status.split_once(field).unwrap().1.split_whitespace().next().unwrap().to_owned()
        };
        let postgres = std::fs::read_to_string(self.home.path("postgres/data/postmaster.pid")).unwrap();
        let gateway = status(postgres.lines().next().unwrap(), "PPid:");
        let peak = status(&gateway, "VmHWM:").parse::<usize>().unwrap() << 10;
        assert!(peak < bytes, "the gateway has held {} MiB", peak / MIB);
    }
}
