//! A file that is posted to `/eagle/v2/tasks` as it is, with no RTR around it.

use actix_web::{HttpRequest, web};

use super::Problem;
use crate::formats::data_file::Format;
use crate::formats::eagleml::{Message, Parameter};
use crate::workflows::load;

/// Returns the request that loads the body, or `None` if the body is itself a message. `head` is its beginning.
pub(super) fn request_for(
    request: &HttpRequest,
    file_name: Option<String>,
    head: &[u8],
) -> Result<Option<Message>, Problem> {
    let query =
        web::Query::<Vec<(String, String)>>::from_query(request.query_string()).map_err(Problem::bad_request)?;
    // Names match loosely, so that a slip cannot turn a dry run into a real load.
    let parameter = |(name, value): (String, String)| match name.replace(['-', '_'], "").to_ascii_lowercase().as_str() {
        "mapping" | "mappingname" => Some(Parameter { name: load::MAPPING_NAME.into(), value }),
        "dryrun" => {
            Some(Parameter { name: load::DRY_RUN.into(), value: if value.is_empty() { "Y".into() } else { value } })
        }
        _ => None,
    };
    let options: Vec<Parameter> = query.0.into_iter().filter_map(parameter).collect();
    if options.is_empty() && (file_name.is_none() || Format::of(head) == Format::Xml) {
        return Ok(None);
    }
    let mut message = Message::for_file(load::WORKFLOW.name, file_name.as_deref().unwrap_or("upload"));
    message.correlation_id = Some("LOAD_{GUID}".into());
    message.parameters.extend(options);
    Ok(Some(message))
}
