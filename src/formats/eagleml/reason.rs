//! The reasons that an ACK or a TSR gives, and their codes.

use serde::{Deserialize, Serialize};

use crate::formats::xml::Writer;

/// Clients rely on these numbers: never change or reuse one. `docs/protocol.md` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    UnresolvedSecurity = -21,
    Duplicate = 1,

    BadMessage = 100,
    UnknownStream = 101,
    UnknownWorkflow = 102,
    NotOffered = 103,
    MissingParameter = 104,
    BadParameter = 105,
    UnknownParameter = 106,
    ArchiveNameUsed = 107,
    UnknownTask = 108,
    NotAllowed = 109,
    BadProfile = 110,
    BadLink = 111,

    TaskFailed = 200,
    DamagedFile = 201,
    LimitExceeded = 202,
    BadRecord = 203,
    UnresolvedEntity = 204,
    BatchKept = 205,
    UnknownObjectType = 206,
    AlreadyStored = 207,
    PassedOver = 208,
    ListCut = 209,
    Pruned = 210,
    Expected = 211,
    StillReferredTo = 212,
    Replaced = 213,
    Older = 214,
    Superseded = 215,
    RepeatedKey = 216,
    LeftByUndo = 217,
    Undone = 218,
    DryRun = 230,
    TooFewRows = 231,

    ResultCut = 300,
    Unfiltered = 301,
    PartialBatch = 302,

    SinkFailed = 400,
    Configured = 401,
    NothingDelivered = 402,

    OtherSide = 500,
    Overtaken = 501,

    StepFailed = 600,
    StepNotRun = 601,
    StepWithoutData = 602,
    BusinessDate = 603,
    TicksMissed = 604,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    #[serde(rename = "reasonTypeEnum")]
    pub severity: Severity,
    #[serde(rename = "reasonCode")]
    pub code: i32,
    pub description: String,
}

impl Reason {
    pub fn error(code: Code, description: impl ToString) -> Self {
        Self::new(Severity::Error, code as i32, description)
    }

    pub fn warning(code: Code, description: impl ToString) -> Self {
        Self::new(Severity::Warning, code as i32, description)
    }

    pub fn info(code: Code, description: impl ToString) -> Self {
        Self::new(Severity::Info, code as i32, description)
    }

    /// A description may quote the sender's text, so it is shortened and reduced to one printable line.
    pub fn new(severity: Severity, code: i32, description: impl ToString) -> Self {
        let printable = |character: char| if character.is_control() { '\u{fffd}' } else { character };
        let description = description.to_string().chars().take(2_000).map(printable).collect();
        Self { severity, code, description }
    }

    pub fn write(&self, xml: &mut Writer<'_>) {
        let severity = match self.severity {
            Severity::Error => "ERROR",
            Severity::Warning => "WARNING",
            Severity::Info => "INFO",
        };
        xml.parent("reason", |xml| {
            xml.text("reasonTypeEnum", severity);
            xml.value("reasonCode", self.code);
            xml.text("description", &self.description);
        });
    }

    pub fn into_error(self) -> Self {
        Self { severity: Severity::Error, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn has(&self, code: Code) -> bool {
        self.code == code as i32
    }
}
