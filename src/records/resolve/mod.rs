//! Finds the entities and securities that records refer to.

mod entities;
mod securities;

use sqlx::{PgConnection, PgPool};

use super::{Action, Record};
use crate::formats::eagleml::Code;

/// Whether the load has asked to delete the record with this feed and key, though it is still there.
type IsGoing<'a> = &'a (dyn Fn(&str, &str) -> bool + Sync);

pub(super) struct Surroundings<'a> {
    pub is_going: IsGoing<'a>,
    /// For bringing the index of ids up to date in a commit of its own, so that other loads need not wait for this one.
    /// `None` if the transaction has changed securities, which only it can see.
    pub pool: Option<&'a PgPool>,
}

/// Remembers what it has found, since funds hold the same securities. Make a new one when securities change.
#[derive(Default)]
pub(super) struct Resolver {
    securities: securities::Known,
}

/// Why a record's ids lead to no single entity or security.
enum Unresolved {
    Unknown(String),
    /// They fit several, or disagree.
    Unclear(String),
}

impl Resolver {
    /// Completes each record's columns and key, or gives it a problem.
    ///
    /// A record that has a problem already is resolved too, since a later record with its key supersedes it.
    pub async fn resolve(
        &mut self,
        db: &mut PgConnection,
        records: &mut [&mut Record],
        surroundings: &Surroundings<'_>,
    ) -> sqlx::Result<()> {
        entities::resolve(db, records, surroundings.is_going).await?;
        self.securities.resolve(db, records, surroundings).await?;
        records.iter_mut().for_each(|record| record.complete_key());
        Ok(())
    }
}

impl Record {
    /// Returns whether the record is stored nevertheless. A deletion of what is not there has nothing to do.
    fn settle(&mut self, code: Code, unresolved: Unresolved) -> bool {
        if self.feed.keep_unresolved || self.names.hints.is_unchecked {
            self.row.is_unchecked |= !self.feed.keep_unresolved;
            return true;
        }
        match unresolved {
            Unresolved::Unknown(_) if self.action == Action::Delete => {}
            Unresolved::Unknown(problem) | Unresolved::Unclear(problem) => self.fail(code, problem),
        }
        false
    }
}

/// Stands for an id that found nothing, in the key of a record that is not stored. It equals no security's key.
pub(super) fn unresolved(id: &str) -> String {
    format!("#{id}")
}
