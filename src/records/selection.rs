//! What to read of one feed. [`super::query`] turns that into SQL.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};

use super::feed::{Reference, SECURITIES};
use super::marks::Mark;
use super::{Feed, Filters, SecurityOptions};

pub struct Selection {
    pub feed: Arc<Feed>,
    /// The request's filters that apply to this feed.
    pub(super) filters: Filters,
    /// With a mark, the selection is a delta.
    pub mark: Option<Mark>,
    /// A selection of securities also includes the securities that these records refer to, whatever its filters say.
    pub(super) referrers: Vec<Referrer>,
}

/// The records of another selection, which refer to securities.
pub(super) struct Referrer {
    pub feed: Arc<Feed>,
    pub filters: Filters,
    pub changed_from: Option<DateTime<Utc>>,
}

impl Selection {
    pub fn new(feed: Arc<Feed>, filters: &Filters) -> Self {
        Self { filters: filters.applying_to(&feed), feed, mark: None, referrers: Vec::new() }
    }

    /// Adds to the selection of securities those that the other selections refer to. A filter by source or date could
    /// leave them out, and the receiver could then not load the records that refer to them.
    pub fn include_referenced_securities(selections: &mut [Self]) {
        let referring = selections.iter().filter(|each| each.feed.refers_to(Reference::Security));
        let referrers = referring.map(|each| Referrer {
            feed: each.feed.clone(),
            filters: each.filters.clone(),
            changed_from: each.changed_from(),
        });
        let referrers = referrers.collect();
        let is_filtered = |each: &&mut Self| each.feed.name == SECURITIES && each.filters.has_conditions();
        if let Some(securities) = selections.iter_mut().find(is_filtered) {
            securities.referrers = referrers;
        }
    }

    /// Whether this is a delta in which a record can stop matching when it changes. Such a delta must
    /// [remember the keys](super::marks::note_sent) that it has sent.
    pub fn tracks_keys(&self) -> bool {
        let is_chosen = self.depends_on_securities() || self.feed.name == SECURITIES && self.chooses_securities();
        self.mark.is_some() && (is_chosen || self.filters.has_conditions())
    }

    /// Whether the look-ups give the key or its beginning, so that the primary key finds the records.
    pub fn is_by_key(&self) -> bool {
        !self.filters.key_ranges(&self.feed).is_empty()
    }

    /// Whether a record can start or stop matching because its security has changed.
    pub(super) fn depends_on_securities(&self) -> bool {
        self.chooses_securities() && self.feed.refers_to(Reference::Security)
    }

    fn chooses_securities(&self) -> bool {
        self.filters.security_options.as_ref().is_some_and(SecurityOptions::chooses_securities)
    }

    /// The earliest change that is wanted, by `fromdate` and by the mark of a delta.
    pub(super) fn changed_from(&self) -> Option<DateTime<Utc>> {
        let confirmed = self.mark.as_ref().filter(|mark| !mark.is_full).and_then(|mark| mark.confirmed);
        self.filters.changed_from().max(confirmed.map(|mark| mark + TimeDelta::microseconds(1)))
    }
}
