//! The parameters of a load, and of the requests that are loads of a special kind.

use sqlx::PgPool;

use super::Load;
use crate::formats::eagleml::{Code, Content, value};
use crate::platform::definitions::suggestion;
use crate::platform::users::Role;
use crate::queue::{self, End};
use crate::workflows::input::Input;
use crate::workflows::request::{Checked, Request, Workflow};
use crate::workflows::{Job, mappings, place};

pub static WORKFLOW: Workflow = Workflow { name: "eagle_wrf_generic_load", check: |request| Box::pin(check(request)) };
/// Deletes each record of its input, whatever action the record has.
pub static DELETE: Workflow =
    Workflow { name: "eagle_wrf_generic_delete", check: |request| Box::pin(check_delete(request)) };
/// `ActionType=ACQUIRE` loads several staged files as one task.
pub static ACQUIRE: Workflow =
    Workflow { name: "ACQUIRE", check: |request| Box::pin(async { check_acquire(request) }) };

pub const MAPPING_NAME: &str = "MappingName";
pub const OBJECT_TYPE: &str = "ObjectType";
pub const DRY_RUN: &str = "DryRun";

async fn check(request: &mut Request<'_>) -> Checked {
    request.require(Role::Load, "load")?;
    let input = Input::take(request).await;
    let folder = request.take_folder("LocalFileFolder", None);
    let options = take_options(request, folder.is_some());
    request.warn_of_unknown_parameters();
    let Some(input) = input else { return Ok(None) };
    if let Some(folder) = folder {
        return Ok(Some(place::check(request, input, folder)));
    }
    Ok(Some(Job::Load(load_of(request, input, options).await?)))
}

async fn check_delete(request: &mut Request<'_>) -> Checked {
    request.require(Role::Load, "delete records")?;
    let (input, options) = (Input::take(request).await, take_options(request, false));
    request.warn_of_unknown_parameters();
    let Some(input) = input else { return Ok(None) };
    Ok(Some(Job::Load(Load { deletes: true, ..load_of(request, input, options).await? })))
}

fn check_acquire(request: &mut Request<'_>) -> Checked {
    request.require(Role::Load, "load")?;
    let (input, options) = (Input::take_parts(request), take_options(request, false));
    // Parameters such as REFERENCE=CodeValue tell Eagle what the parts hold. Here the records say what they are.
    let names = request.message.parameters.iter().map(|parameter| &parameter.name);
    request.ignored_parameters.extend(names.filter(|name| !name.contains(char::is_lowercase)).cloned());
    request.warn_of_unknown_parameters();
    Ok(input.map(|input| Job::Load(Load { input, notes: request.notes(), ..options })))
}

async fn load_of(request: &mut Request<'_>, mut input: Input, options: Load) -> sqlx::Result<Load> {
    if request.message.content == Content::None
        && !request.definitions.reuse_archive_names
        && let Some(pool) = request.pool
    {
        input.name_key = Some(name_key(pool, &input.name).await?);
    }
    Ok(Load { input, notes: request.notes(), ..options })
}

/// Returns a load that lacks only its input.
fn take_options(request: &mut Request<'_>, saves_file: bool) -> Load {
    let (mapping, object_type) = (take_mapping(request), take_object_type(request));
    Load { mapping, object_type, is_dry_run: take_dry_run(request, saves_file), ..Load::default() }
}

fn take_mapping(request: &mut Request<'_>) -> Option<String> {
    let Some(name) = request.parameters.take(MAPPING_NAME) else { return request.mapping.take() };
    if let Some(problem) = mappings::unknown(&request.definitions.mappings, name) {
        request.parameters.refuse(Code::BadParameter, format!("{MAPPING_NAME} cannot be used: {problem}"));
    }
    Some(name.into())
}

fn take_object_type(request: &mut Request<'_>) -> Option<String> {
    let (name, mappings) = (request.parameters.take(OBJECT_TYPE)?, &request.definitions.mappings);
    if mappings.object(name).is_none() {
        let hint = suggestion(name, mappings.objects.iter().map(|object| object.name.as_str()));
        request.parameters.refuse(Code::BadParameter, format!("No feed has the type of object \"{name:.200}\".{hint}"));
    }
    Some(name.into())
}

fn take_dry_run(request: &mut Request<'_>, saves_file: bool) -> bool {
    let problem = match request.parameters.take(DRY_RUN).map(value::flag) {
        None | Some(Some(false)) => return false,
        Some(None) => "must be Y or N",
        _ if saves_file => "cannot go with LocalFileFolder",
        _ if request.message.content == Content::None => "needs the file in Data, since it would use up a staged file",
        _ => return true,
    };
    request.parameters.refuse(Code::BadParameter, format!("{DRY_RUN} {problem}."));
    true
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
