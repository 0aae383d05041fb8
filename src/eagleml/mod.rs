//! EagleML messages as types: requests and data files in, replies out.

mod base64;
pub mod data;
mod message;
mod reason;
mod reply;
pub mod value;

pub use base64::{Base64Decoder, NotBase64};
pub use message::{Attachments, Content, Header, Kind, Message, Parameter};
pub use reason::{Code, Reason, Severity};
pub use reply::{
    Acknowledgement, ExtractDetails, FailedRecord, FileSummary, LoadDetails, Reply, Report, SinkOutcome, Status,
    StatusResponse, TaskIdentifier,
};
