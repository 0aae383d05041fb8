//! The route that reloads the configuration. It hands the request to whoever has wired the node together.

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, web};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::sign_in::require;
use super::{Problem, Service};
use crate::platform::definitions::Problems;
use crate::platform::users::{Role, User};

pub struct ReloadRequest {
    pub user: String,
    /// If the configuration is refused, the error holds [`Problems`].
    pub answer: oneshot::Sender<anyhow::Result<Reloaded>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reloaded {
    /// The live nodes. The configuration is in force on each of them.
    pub nodes: Vec<String>,
    /// The nodes that have neither stopped cleanly nor shown themselves for a lease.
    pub silent_nodes: Vec<String>,
    pub changes: Vec<String>,
    /// The changed settings that take effect only at the next start.
    pub needs_restart: Vec<String>,
}

impl Reloaded {
    /// Says what has changed, in one line.
    pub fn summary(&self) -> String {
        let changes = if self.changes.is_empty() { "no change".into() } else { self.changes.join(", ") };
        match self.needs_restart.as_slice() {
            [] => changes,
            keys => format!("{changes}; waiting for a restart: {}", keys.join(", ")),
        }
    }
}

pub(super) async fn reload(user: web::ReqData<User>, service: web::Data<Service>) -> Result<HttpResponse, Problem> {
    require(&user, Role::Admin, "a reload")?;
    let (answer, answered) = oneshot::channel();
    _ = service.reloads.send(ReloadRequest { user: user.name.clone(), answer }).await;
    match answered.await.map_err(|_| Problem::unavailable("this node is stopping"))? {
        Ok(reloaded) => Ok(HttpResponse::Ok().json(reloaded)),
        Err(error) if error.is::<Problems>() => {
            Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format!("nothing was reloaded, because {error}")))
        }
        Err(error) => Err(Problem::unavailable(format!("{error:#}"))),
    }
}
