//! The limits on what one message may ask of the gateway.
//!
//! To add a limit, add an entry to the table below. That gives it a field in [`Limits`], a key in the settings and a
//! variant of [`Exceeded`].

use std::cell::Cell;
use std::fmt;
use std::io::{self, Read};
use std::ops::RangeInclusive;

use bytesize::ByteSize;
use serde::Deserialize;

macro_rules! limits {
    ($($field:ident {
        $setting:ident: $unit:ty = $default:expr,
        $variant:ident: $message:literal,
        $(allowed: $allowed:expr,)?
    })*) => {
        #[derive(Clone, Copy, Debug)]
        pub struct Limits {
            $(pub $field: u64,)*
        }

        /// The limits that the operator has set.
        #[derive(Default, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct LimitSettings {
            $($setting: Option<$unit>,)*
        }

        impl LimitSettings {
            pub const KEYS: &[&str] = &[$(stringify!($setting)),*];

            pub fn limits(&self) -> Limits {
                Limits { $($field: self.$setting.map_or($default, Unit::amount),)* }
            }
        }

        impl Limits {
            /// Describes each limit that is outside its allowed range.
            pub fn problems(&self) -> impl Iterator<Item = String> {
                [$($(range_problem(stringify!($setting), self.$field, $allowed),)?)*].into_iter().flatten()
            }
        }

        /// A limit that was passed, with its value. The message names the setting that raises it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Exceeded {
            $($variant(u64),)*
        }

        impl fmt::Display for Exceeded {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$variant(limit) => {
                        write!(f, $message, <$unit>::of(limit))?;
                        write!(f, " (setting {})", stringify!($setting))
                    })*
                }
            }
        }
    };
}

limits! {
    request_size {
        max_request_size: ByteSize = 1 << 30,
        RequestSize: "the request is larger than {}",
    }
    record_size {
        max_record_size: ByteSize = 16 << 20,
        RecordSize: "a record, or a control message without its Data, is larger than {}",
    }
    xml_depth {
        max_xml_depth: u64 = 256,
        XmlDepth: "elements are nested more than {} deep",
        // Nested elements are merged by recursion, so the stack bounds their depth.
        allowed: 8..=1_024,
    }
    parameters {
        max_parameters: u64 = 1_000,
        Parameters: "the message has more than {} task parameters",
    }
    inflated_size {
        max_inflated_size: ByteSize = 64 << 30,
        InflatedSize: "the archive inflates to more than {}",
    }
    archive_members {
        max_archive_members: u64 = 100_000,
        ArchiveMembers: "the archive has more than {} members",
    }
    workbook_size {
        max_workbook_size: ByteSize = 512 << 20,
        WorkbookSize: "the workbook inflates to more than {}, or its shared texts to more than a quarter of that",
    }
    failed_records {
        max_failed_records: u64 = 1_000_000,
        FailedRecords: "more than {} records failed",
    }
    slow_requests {
        max_slow_requests: u64 = 1_000,
        SlowRequests: "more than {} requests wait for their body, and this one has waited longest",
        allowed: 1..=u64::MAX,
    }
}

impl Default for Limits {
    fn default() -> Self {
        LimitSettings::default().limits()
    }
}

impl std::error::Error for Exceeded {}

/// Keeps a parser that holds a whole record from reading more than [`Limits::record_size`] for it. The caller sets
/// `used` to 0 after each record.
pub(super) struct RecordBudget<'a, R> {
    input: R,
    used: &'a Cell<u64>,
    limit: u64,
}

impl<'a, R> RecordBudget<'a, R> {
    pub fn new(input: R, used: &'a Cell<u64>, limits: &Limits) -> Self {
        Self { input, used, limit: limits.record_size }
    }
}

impl<R: Read> Read for RecordBudget<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        // What a buffer has read ahead may belong to later records, so it counts only once the parser asks for more.
        if self.used.get() > self.limit {
            return Err(io::Error::other(Exceeded::RecordSize(self.limit)));
        }
        self.input.read(into).inspect(|length| self.used.update(|used| used + *length as u64))
    }
}

/// How a limit is written in the settings and in messages: as a plain count, or as a size such as `16 MiB`.
trait Unit: fmt::Display {
    fn of(amount: u64) -> Self;
    fn amount(self) -> u64;
}

impl Unit for u64 {
    fn of(amount: u64) -> Self {
        amount
    }

    fn amount(self) -> u64 {
        self
    }
}

impl Unit for ByteSize {
    fn of(amount: u64) -> Self {
        Self(amount)
    }

    fn amount(self) -> u64 {
        self.0
    }
}

fn range_problem(setting: &str, value: u64, allowed: RangeInclusive<u64>) -> Option<String> {
    (!allowed.contains(&value)).then(|| match allowed.into_inner() {
        (min, u64::MAX) => format!("{setting} must be at least {min}"),
        (min, max) => format!("{setting} must be from {min} to {max}"),
    })
}
