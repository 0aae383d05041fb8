//! The parts of the feed definitions that the stored records depend on.

use serde_json::{Value, json};
use sqlx::PgExecutor;

use super::feed::{Reference, SECURITIES};
use super::{Feed, Feeds};

/// Raise this number when the code changes how records are keyed or checked, so that the stored records are rekeyed.
const VERSION: u32 = 2;

impl Feeds {
    /// Returns `None` for an object type without a definition.
    pub(super) fn rules_of(&self, feed: &Feed) -> Option<Value> {
        let Feed {
            keyed_by,
            key,
            or_content,
            row_key,
            references,
            keep_unresolved,
            numbers,
            dates,
            flags,
            required,
            bounds,
            ..
        } = feed;
        let security_key = feed.refers_to(Reference::Security).then(|| json!(self.of(SECURITIES).key));
        feed.is_defined.then(|| {
            json!({
                "version": VERSION, "keyed_by": keyed_by, "key": key, "or_content": or_content, "row_key": row_key,
                "references": references, "keep_unresolved": keep_unresolved, "security_key": security_key,
                "numbers": numbers, "dates": dates, "flags": flags, "required": required, "bounds": bounds,
                "other_objects": feed.other_objects, "has_date": feed.has_field("effectiveDate"),
            })
        })
    }

    pub(super) fn hash_rules(&self) -> String {
        let all: Vec<_> = self.all().iter().map(|feed| (&feed.name, self.rules_of(feed))).collect();
        blake3::hash(json!(all).to_string().as_bytes()).to_string()
    }

    /// Adds `text` to what all nodes must agree on before they load. A change of it also makes the lane work out again
    /// which feeds the waiting loads write.
    pub fn depend_on(&mut self, text: &str) {
        self.rules_hash = blake3::hash([&self.rules_hash, text].concat().as_bytes()).to_string();
    }

    /// The hash of the definitions that the stored records are keyed by.
    pub async fn stored_rules(db: impl PgExecutor<'_>) -> sqlx::Result<String> {
        sqlx::query_scalar("SELECT coalesce(rules, '') FROM record_store WHERE only_row").fetch_one(db).await
    }

    /// Whether these definitions have the [stored rules](Self::stored_rules). They do not if a reload or the start of
    /// another node has since brought other definitions.
    pub fn have_rules(&self, stored: &str) -> bool {
        self.rules_hash == stored
    }
}
