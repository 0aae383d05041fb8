//! Finds the steps of workflows and the scheduled requests that would be refused, by running their real checks.
//!
//! The checks read profiles and keys, which may be corrected at any time. So these problems do not prevent a start.

use std::sync::Arc;

use sqlx::postgres::{PgConnectOptions, PgPool};
use tokio::sync::watch;

use super::{Configuration, new_context};
use crate::entrances::schedules::Schedules;
use crate::platform::definitions::Problems;
use crate::workflows::{Context, Definitions};

pub(super) async fn refusals(
    context: &Arc<Context>,
    definitions: &Arc<Definitions>,
    schedules: &Schedules,
) -> Vec<String> {
    let mut problems = Problems::default();
    definitions.rehearse_workflows(context, &mut problems).await;
    schedules.rehearse(context, definitions, &mut problems).await;
    problems.with_lines().0
}

impl Configuration {
    /// Returns the [`refusals`] without a running node.
    pub async fn refusals(&self) -> Vec<String> {
        // No check reads records, so this pool never connects.
        let readers = PgPool::connect_lazy_with(PgConnectOptions::new_without_pgpass());
        let context =
            new_context(&self.home, &self.settings, readers, String::new(), watch::channel(self.definitions.clone()).1);
        refusals(&context, &self.definitions, &self.schedules).await
    }
}
