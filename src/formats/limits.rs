//! The bounds on what one message may ask of the gateway.

use std::fmt;

use bytesize::ByteSize;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub request_size: u64,
    pub record_size: u64,
    pub xml_depth: u64,
    pub parameters: u64,
    pub inflated_size: u64,
    pub archive_members: u64,
    pub failed_records: u64,
    pub slow_requests: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_size: 1 << 30,
            record_size: 16 << 20,
            xml_depth: 256,
            parameters: 1_000,
            inflated_size: 64 << 30,
            archive_members: 100_000,
            failed_records: 1_000_000,
            slow_requests: 1_000,
        }
    }
}

/// A limit that was passed, with its value. The message names the setting that raises it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exceeded {
    RequestSize(u64),
    RecordSize(u64),
    XmlDepth(u64),
    Parameters(u64),
    InflatedSize(u64),
    ArchiveMembers(u64),
    FailedRecords(u64),
    SlowRequests(u64),
}

impl fmt::Display for Exceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::RequestSize(limit) => {
                write!(f, "the request is larger than {} (setting max_request_size)", ByteSize(limit))
            }
            Self::RecordSize(limit) => write!(
                f,
                "a record, or a control message without its Data, is larger than {} (setting max_record_size)",
                ByteSize(limit)
            ),
            Self::XmlDepth(limit) => write!(f, "elements are nested more than {limit} deep (setting max_xml_depth)"),
            Self::Parameters(limit) => {
                write!(f, "the message has more than {limit} task parameters (setting max_parameters)")
            }
            Self::InflatedSize(limit) => {
                write!(f, "the archive inflates to more than {} (setting max_inflated_size)", ByteSize(limit))
            }
            Self::ArchiveMembers(limit) => {
                write!(f, "the archive has more than {limit} members (setting max_archive_members)")
            }
            Self::FailedRecords(limit) => write!(f, "more than {limit} records failed (setting max_failed_records)"),
            Self::SlowRequests(limit) => write!(
                f,
                "more than {limit} requests wait for their body, and this one has waited longest (setting max_slow_requests)"
            ),
        }
    }
}

impl std::error::Error for Exceeded {}
