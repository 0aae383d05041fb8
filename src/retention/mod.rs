//! Removes what is older than its period.

use serde::Deserialize;

/// The table `[retention]` of the settings.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}
