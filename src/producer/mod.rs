//! The O-RAN information producer.

use std::sync::Arc;

use rustls::ServerConfig;
use serde::Deserialize;

use crate::database::Database;
use crate::definitions::Problems;
use crate::gateway::Gateway;
use crate::home::Home;

/// The table `[producer]` of the settings.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}

pub enum Config {}

impl Config {
    /// `None` if the producer is not configured.
    pub fn read(_: &Home, _: &Settings, _: &mut Problems) -> Option<Self> {
        None
    }

    /// The future runs until the gateway stops its intake.
    pub fn start(
        self,
        _: Arc<Gateway>,
        _: &Database,
        _: Option<ServerConfig>,
    ) -> anyhow::Result<impl Future<Output = ()> + Send + use<>> {
        Ok(async {})
    }
}
