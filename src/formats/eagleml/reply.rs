//! The TaskAcknowledgement and the TaskStatusResponse. Serialised, they are the JSON of the REST interface.

use serde::{Deserialize, Serialize};

use super::Reason;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "a reply is written at once, so a box would only cost an allocation")]
pub enum Reply {
    Acknowledgement(Acknowledgement),
    Status(StatusResponse),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskIdentifier {
    pub correlation_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub business_task_id: Option<String>,
    /// The request's `replyTo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub send_to: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Acknowledgement {
    #[serde(flatten)]
    pub task: TaskIdentifier,
    pub is_negative: bool,
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatusResponse {
    #[serde(flatten)]
    pub task: TaskIdentifier,
    pub status: Status,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Success,
    Failed,
    NoData,
    InProgress,
}

/// What a task reports besides its status. A finished task stores this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub reasons: Vec<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_details: Option<LoadDetails>,
    /// The counts of a load or an undo. Only the JSON shows them, because the XML has no place for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extract_details: Option<ExtractDetails>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delivery_details: Vec<SinkOutcome>,
    /// The steps of a site's workflow. In the XML, each is a further `statusItem`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StatusResponse>,
}

/// How many records a task has treated in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    pub added: u64,
    pub changed: u64,
    pub unchanged: u64,
    pub removed: u64,
    pub older: u64,
    pub superseded: u64,
}

impl Changes {
    fn named(self) -> [(&'static str, u64); 6] {
        let Self { added, changed, unchanged, removed, older, superseded } = self;
        [
            ("added", added),
            ("changed", changed),
            ("unchanged", unchanged),
            ("removed", removed),
            ("older", older),
            ("superseded", superseded),
        ]
    }
}

impl std::ops::Add for Changes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            added: self.added + other.added,
            changed: self.changed + other.changed,
            unchanged: self.unchanged + other.unchanged,
            removed: self.removed + other.removed,
            older: self.older + other.older,
            superseded: self.superseded + other.superseded,
        }
    }
}

/// Writes a text such as "2 added, 1 removed".
impl std::fmt::Display for Changes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counted =
            self.named().into_iter().filter(|(_, count)| *count > 0).map(|(name, count)| format!("{count} {name}"));
        f.write_str(&counted.reduce(|all, next| format!("{all}, {next}")).unwrap_or_else(|| "no change".into()))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SinkOutcome {
    pub name: String,
    /// `SUCCESS`, `SKIPPED` or `FAILED`.
    pub status: String,
    pub location: Option<String>,
    pub bytes: Option<u64>,
    pub sha256: Option<String>,
    pub attempts: i32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExtractDetails {
    /// `NO_DATA` if there is no file.
    pub extract_file_name: String,
    pub total_records: u64,
    /// In a TSR for a spoke, the marks that it will have reached once it has loaded the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub i2i_marks: Option<String>,
    /// Whether the file is sent inside the TSR, as `data`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inline: bool,
}

impl ExtractDetails {
    pub const NO_DATA: &str = "NO_DATA";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LoadDetails {
    pub uri: String,
    pub eagle_stat_id: i64,
    pub task_name: String,
    pub files: Vec<FileSummary>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileSummary {
    pub file_name: String,
    /// The kinds of transaction in the file, such as `ENTITY`.
    pub r#type: String,
    pub failed_records: u64,
    pub total_records: u64,
    /// The file could not be read to its end, so nothing of it was loaded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub damaged: bool,
    /// In a failed load, a sum over the rows of this table that were stored. A retry compares it, to notice a mapping
    /// that now reads them differently.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_rows_sum: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub records: Vec<FailedRecord>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedRecord {
    /// The record's number in its file, from 1. In a table, it is the line of the record's row.
    pub eagle_detail_id: u64,
    pub identifier_name: String,
    pub identifier_value: String,
    pub reason: Reason,
}

impl Acknowledgement {
    /// The ACK is negative if any reason is an error.
    pub fn new(task: TaskIdentifier, reasons: Vec<Reason>) -> Self {
        Self { task, is_negative: reasons.iter().any(Reason::is_error), reasons }
    }
}

impl StatusResponse {
    pub fn failed(task: TaskIdentifier, reasons: Vec<Reason>) -> Self {
        Self { task, status: Status::Failed, report: Report { reasons, ..Report::default() } }
    }
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "SUCCESS",
            Self::Failed => "FAILED",
            Self::NoData => "NO_DATA",
            Self::InProgress => "IN_PROGRESS",
        }
    }
}

impl Reply {
    pub fn task(&self) -> &TaskIdentifier {
        match self {
            Self::Acknowledgement(acknowledgement) => &acknowledgement.task,
            Self::Status(response) => &response.task,
        }
    }

    /// Whether the file of an extract must be sent inside this reply.
    pub fn wants_data(&self) -> bool {
        matches!(self, Self::Status(response) if response.report.extract_details.as_ref().is_some_and(|details| details.is_inline))
    }

    pub fn is_failure(&self) -> bool {
        match self {
            Self::Acknowledgement(acknowledgement) => acknowledgement.is_negative,
            Self::Status(response) => response.status == Status::Failed,
        }
    }

    /// Whether no other reply will follow. That holds for a negative ACK, and for the TSR of a task that has ended.
    pub fn is_final(&self) -> bool {
        match self {
            Self::Acknowledgement(acknowledgement) => acknowledgement.is_negative,
            Self::Status(response) => response.status != Status::InProgress,
        }
    }
}
