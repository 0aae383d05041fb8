//! The states of a task, and their names in the column `state`.

use std::fmt;

use sqlx::error::BoxDynError;
use sqlx::postgres::{PgTypeInfo, PgValueRef};
use sqlx::{Decode, Postgres};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The task runs once it is due and its stream has a free slot.
    Ready,
    Running,
    /// The task waits for a time, for other tasks, or for a turn in the lane.
    Waiting,
    Finished(End),
}

/// How a task has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Succeeded,
    NoData,
    Failed,
}

impl State {
    const ALL: [Self; 6] = [
        Self::Ready,
        Self::Running,
        Self::Waiting,
        Self::Finished(End::Succeeded),
        Self::Finished(End::NoData),
        Self::Finished(End::Failed),
    ];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Finished(End::Succeeded) => "succeeded",
            Self::Finished(End::NoData) => "no_data",
            Self::Finished(End::Failed) => "failed",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl sqlx::Type<Postgres> for State {
    fn type_info() -> PgTypeInfo {
        <str as sqlx::Type<Postgres>>::type_info()
    }
}

impl Decode<'_, Postgres> for State {
    fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        let name = value.as_str()?;
        let state = Self::ALL.into_iter().find(|state| state.as_str() == name);
        state.ok_or_else(|| format!("{name:?} is no state of a task").into())
    }
}
