//! How long each kind of data is kept.

use std::time::Duration;

use serde::Deserialize;

const DAY: Duration = Duration::from_secs(86_400);

/// The table `[retention]` of the settings. `docs/operations.md` describes each period.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, remote = "Self")]
pub struct Settings {
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) payloads: Duration,
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) failed_payloads: Duration,
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) history: Duration,
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) ids: Duration,
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) files: Duration,
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) deleted_records: Duration,
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) versions: Duration,
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) idle_deltas: Duration,
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) audit: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            payloads: 7 * DAY,
            failed_payloads: 30 * DAY,
            history: 90 * DAY,
            ids: 400 * DAY,
            files: 30 * DAY,
            deleted_records: 400 * DAY,
            versions: 400 * DAY,
            idle_deltas: 400 * DAY,
            audit: 2_600 * DAY,
        }
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: serde::Deserializer<'de>>(table: D) -> Result<Self, D::Error> {
        let settings = Self::deserialize(table)?;
        if !settings.periods().iter().all(|period| (Duration::from_secs(1)..=366_000 * DAY).contains(period)) {
            return Err(serde::de::Error::custom("each period is from 1s to 1000y"));
        }
        if ![settings.payloads, settings.failed_payloads, settings.history, settings.ids].is_sorted() {
            let rule = "payloads, failed_payloads, history and ids must each be at least as long as the one before. \
                        Their defaults are 7d, 30d, 90d and 400d";
            return Err(serde::de::Error::custom(rule));
        }
        Ok(settings)
    }
}

impl Settings {
    /// Returns how often to prune, so that nothing is kept much longer than its period.
    pub fn interval(&self) -> Duration {
        self.periods().into_iter().map(|period| period / 4).fold(Duration::from_secs(600), Duration::min)
    }

    fn periods(&self) -> [Duration; 9] {
        let Self { payloads, failed_payloads, history, ids, files, deleted_records, versions, idle_deltas, audit } =
            *self;
        [payloads, failed_payloads, history, ids, files, deleted_records, versions, idle_deltas, audit]
    }
}
