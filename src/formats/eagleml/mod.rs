//! EagleML messages as types: requests, data files and replies.

mod base64;
pub mod data;
mod message;
mod names;
pub(crate) mod outgoing;
mod reason;
mod reply;
mod reply_reader;
mod reply_writer;
pub mod value;

pub use base64::{Base64Decoder, NotBase64};
pub use message::{Attachments, Content, Kind, Message, Parameter};
pub use reason::{Code, Reason, Severity};
pub use reply::{
    Acknowledgement, Changes, ExtractDetails, FailedRecord, FileSummary, LoadDetails, Reply, Report, SinkOutcome,
    Status, StatusResponse, TaskIdentifier,
};
