//! The parameters of a load.

use sqlx::PgPool;

use super::Load;
use crate::formats::eagleml::Content;
use crate::platform::users::Role;
use crate::queue::{self, End};
use crate::workflows::input::Input;
use crate::workflows::request::{Checked, Request, Workflow};
use crate::workflows::{Job, place};

pub static WORKFLOW: Workflow = Workflow { name: "eagle_wrf_generic_load", check: |request| Box::pin(check(request)) };

async fn check(request: &mut Request<'_>) -> Checked {
    request.require(Role::Load, "load")?;
    let input = Input::take(request).await;
    let folder = request.take_folder("LocalFileFolder", None);
    request.warn_of_unknown_parameters();
    let Some(mut input) = input else { return Ok(None) };
    if let Some(folder) = folder {
        return Ok(Some(place::check(request, input, folder)));
    }
    if request.message.content == Content::None && !request.definitions.reuse_archive_names {
        input.name_key = Some(name_key(request.pool, &input.name).await?);
    }
    Ok(Some(Job::Load(Load { input, notes: request.notes(), hook: None })))
}

/// The task key for the name of an archive. A task that failed before it had its archive gives the key up here.
async fn name_key(pool: &PgPool, name: &str) -> sqlx::Result<String> {
    let key = format!("archive {name}");
    if let Some(holder) = queue::key_holder(pool, &key).await?
        && holder.end() == Some(End::Failed)
        && holder.report.is_none()
        && queue::payload(pool, holder.id).await?.is_none()
    {
        queue::release_key(pool, holder.id, &key).await?;
    }
    Ok(key)
}
