//! The parameters of an extract.

use super::feed_types::{feeds_of_types, take_feed_types, take_one_feed_type};
use super::{Extract, as_of_problem};
use crate::formats::eagleml::{Code, Content, Reason, value};
use crate::formats::export::Format;
use crate::platform::home::EXTRACT_FOLDER;
use crate::platform::users::Role;
use crate::workflows::request::{Checked, Parameters, Request, Workflow};
use crate::workflows::{Job, distribute};

/// The generic extract takes any number of feed types, and writes a zip.
pub static WORKFLOW: Workflow =
    Workflow { name: "eagle_wrf_generic_extract", check: |request| Box::pin(check(request, true)) };

/// The extract of one feed type. A request asks for it with `ActionType` or by its stream, and not by `WorkflowName`.
pub static ACTION: Workflow = Workflow { name: "EXTRACT", check: |request| Box::pin(check(request, false)) };

/// This leaves room in a file name for the count, the date and the endings that a delivery adds.
const LONGEST_NAME: usize = 220;

async fn check(request: &mut Request<'_>, is_generic: bool) -> Checked {
    request.require(Role::Submit, "extract")?;
    if request.message.content != Content::None {
        request.parameters.refuse(Code::BadMessage, "An extract takes neither Data nor transactions.");
    }
    let types = if is_generic { take_feed_types(request) } else { Some(take_one_feed_type(request)) };
    let feeds = feeds_of_types(request, types.as_deref()).await?;
    let folder =
        request.take_folder("CustomExtractLocation", Some(EXTRACT_FOLDER)).unwrap_or_else(|| EXTRACT_FOLDER.into());
    // With EAGLE_ML in its name, the zip can be dropped into the ndfa folder of another gateway.
    let name_pattern =
        take_name_pattern(request, feeds.first().filter(|_| !is_generic).map_or("EAGLE_ML", |feed| feed.feed_type()));

    request.take_business_date();
    let (parameters, zone) = (&mut request.parameters, request.definitions.time_zone);
    let (filters, max_rows) = (parameters.filters(zone, &request.day), parameters.max_rows());
    parameters.check_fields(&filters, &feeds);
    let format = parameters.take("OutputFormat");
    let format = parameters.format(format).unwrap_or(Format::EagleML);
    let zip = parameters.choice("Compress", &[("N", false), ("ZIP", true), ("NO", false), ("Y", true), ("YES", true)]);
    if is_generic && zip == Some(false) {
        parameters.reasons.push(Reason::warning(Code::BadParameter, "A generic extract is always a zip."));
    }
    let delta_uid = take_delta_uid(parameters, max_rows.is_some());
    let (as_of, names) = (request.parameters.as_of(zone, &request.day), feeds.iter().map(|feed| feed.name.as_str()));
    if let Some(pool) = request.pool
        && let Some(problem) = as_of_problem(pool, &names.collect::<Vec<_>>(), as_of).await?
    {
        request.parameters.refuse(Code::BadParameter, problem + ".");
    } else if as_of.is_some() && delta_uid.is_some() {
        request.parameters.refuse(Code::BadParameter, "A delta cannot have asof: it goes on from where it last ended.");
    }
    let profile = distribute::take_profile(request).await?;
    // An unknown parameter may be a misspelt filter, and ignoring a filter would send too much.
    request.refuse_unknown_parameters();
    Ok(Some(Job::Extract(Box::new(Extract {
        feeds: feeds.iter().map(|feed| feed.name.clone()).collect(),
        with_undefined: types.is_none(),
        filters,
        max_rows,
        delta_uid,
        as_of,
        hook: None,
        format,
        zip: is_generic || zip == Some(true),
        name_pattern,
        folder,
        business_date: profile.is_some().then(|| request.day.date()),
        profile,
        notes: request.notes(),
    }))))
}

fn take_name_pattern(request: &mut Request<'_>, default: &str) -> String {
    let room = LONGEST_NAME.saturating_sub(request.message.correlation_id.as_ref().map_or(0, String::len));
    let Some(pattern) = request.parameters.take("ExtractNamePattern") else {
        return default[..default.floor_char_boundary(room)].into();
    };
    if pattern.len() > room || pattern.contains(|each: char| each.is_control() || matches!(each, '/' | '\\')) {
        let text = format!(
            "ExtractNamePattern becomes part of a file name: no slash or control character, and at most {room} bytes."
        );
        request.parameters.refuse(Code::BadParameter, text);
    }
    pattern.into()
}

fn take_delta_uid(parameters: &mut Parameters<'_>, has_max_rows: bool) -> Option<String> {
    let has_flag = parameters.has("DeltaBased");
    let is_delta = parameters.parsed("DeltaBased", "Y or N", value::flag) == Some(true);
    let uid = parameters.take_in_any_case("DeltaBasedUID").filter(|uid| !uid.is_empty());
    let (code, problem) = match uid {
        None if is_delta => (Code::MissingParameter, "A delta needs a DeltaBasedUID to keep its place by."),
        Some(_) if !has_flag => {
            (Code::MissingParameter, "DeltaBasedUID needs DeltaBased=Y, or DeltaBased=N for a full extract.")
        }
        Some(uid) if uid.len() > 200 || uid.contains(char::is_control) => {
            (Code::BadParameter, "DeltaBasedUID must be one line of at most 200 bytes.")
        }
        Some(_) if is_delta && has_max_rows => {
            (Code::BadParameter, "A delta cannot have maxrows: it would miss what is cut off.")
        }
        _ => return uid.filter(|_| is_delta).map(str::to_owned),
    };
    parameters.refuse(code, problem);
    None
}
