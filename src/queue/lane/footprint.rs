//! Says what a task of the lane writes and reads. Only the task's worker knows what the names mean.

use std::collections::BTreeSet;
use std::fmt;

/// A footprint is stored as text in an index, whose entries have a size limit.
const MAX_LENGTH: usize = 1_500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Footprint {
    /// The footprint has not been determined yet, because that means reading a large input. It conflicts with all
    /// others.
    Unknown,
    Everything,
    Only {
        writes: BTreeSet<String>,
        reads: BTreeSet<String>,
    },
}

impl Footprint {
    /// A name must hold no line break.
    pub fn of(writes: BTreeSet<String>, reads: BTreeSet<String>) -> Self {
        let length: usize = writes.iter().chain(&reads).map(|name| name.len() + 2).sum();
        if length > MAX_LENGTH { Self::Everything } else { Self::Only { reads: &reads - &writes, writes } }
    }

    /// Whether the two tasks must keep their order.
    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Only { writes, reads }, Self::Only { writes: other_writes, reads: other_reads }) => {
                !(writes.is_disjoint(other_writes)
                    && writes.is_disjoint(other_reads)
                    && reads.is_disjoint(other_writes))
            }
            _ => true,
        }
    }

    pub(super) fn parse(text: &str) -> Self {
        let names = |mark: char| text.lines().filter_map(|line| line.strip_prefix(mark)).map(str::to_owned).collect();
        match text {
            "?" => Self::Unknown,
            "*" => Self::Everything,
            _ => Self::Only { writes: names('w'), reads: names('r') },
        }
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("?"),
            Self::Everything => f.write_str("*"),
            Self::Only { writes, reads } => {
                writes.iter().try_for_each(|name| writeln!(f, "w{name}"))?;
                reads.iter().try_for_each(|name| writeln!(f, "r{name}"))
            }
        }
    }
}
