//! Reads the stored rows of a round as they arrive, so that one row is merged while Postgres looks for the next.

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row as _};

use super::RowState;
use crate::records::row::{Version, version_columns};

/// The look-up stops once the stored rows have this size.
const MAX_STORED_BYTES: usize = 8 << 20;

pub(super) struct LookUp<'db> {
    rows: BoxStream<'db, sqlx::Result<PgRow>>,
    /// How many states, from the first on, have been looked up.
    known: usize,
    bytes: usize,
}

impl<'db> LookUp<'db> {
    pub fn start(db: &'db mut PgConnection, states: &[RowState<'_>]) -> Self {
        let query =
            sqlx::query(concat!("SELECT ", version_columns!(), "\n", include_str!("../sql/rows_by_address.sql")))
                .bind(states.iter().map(|state| state.edit.key).collect::<Vec<_>>())
                .bind(states.iter().map(|state| state.edit.feed.name.as_str()).collect::<Vec<_>>())
                .bind(states.iter().map(|state| state.edit.seq).collect::<Vec<_>>())
                .bind(MAX_STORED_BYTES as i64);
        Self { rows: query.fetch(db), known: 0, bytes: 0 }
    }

    /// Treats every row as new.
    pub fn none() -> Self {
        Self { rows: stream::empty().boxed(), known: 0, bytes: 0 }
    }

    /// Fills in the states up to this index. Returns false if the look-up stops before it, which cannot happen for 0.
    pub async fn read_up_to(&mut self, index: usize, states: &mut [RowState<'_>]) -> sqlx::Result<bool> {
        while self.known <= index {
            match self.rows.try_next().await? {
                Some(row) => {
                    let version = Version::read(&row)?;
                    self.bytes += version.row.body.len();
                    self.known = row.try_get::<i64, _>(14)? as usize;
                    let state = &mut states[self.known - 1];
                    (state.version, state.ctid) = (Some(version), row.try_get(15)?);
                }
                None if self.bytes < MAX_STORED_BYTES => self.known = states.len(),
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    pub fn has_found_nothing(&self) -> bool {
        self.bytes == 0
    }
}
