//! `POST /eagle/v2/inflow`, Eagle's route for loading one file from a multipart form.

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, web};

use super::body::IncomingBody;
use super::body_limiter::BodyLimiter;
use super::media_type::MediaType;
use super::{Problem, Service, sign_in, tasks};
use crate::formats::eagleml::{Message, Parameter, value};
use crate::gateway::Submission;
use crate::platform::definitions::json;
use crate::platform::payloads::Spool;
use crate::platform::users::{Role, User};
use crate::workflows::load;

const FORM: &str = "send multipart/form-data with one part `instructions` and one part `file`";

struct Form {
    instructions: String,
    file_name: Option<String>,
    file: Spool,
}

pub(super) async fn post(
    request: HttpRequest,
    payload: web::Payload,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    let (arrivals, media) = (&service.gateway.context.arrivals, MediaType::of(&request));
    let mut incoming = IncomingBody::new(&request, payload, &media, &arrivals.limits, BodyLimiter::of(&request));
    let form = async {
        sign_in::require(&user, Role::Load, "loading")?;
        read_form(&mut incoming, arrivals.payloads.spool()).await
    };
    let form = form.await;
    incoming.drain(form.as_ref().err()).await;
    let Form { instructions, file_name, file } = form?;

    let object_type = resource_name(&instructions)?;
    let mut message = Message::for_file(load::WORKFLOW.name, file_name.as_deref().unwrap_or("inflow"));
    message.parameters.push(Parameter { name: load::OBJECT_TYPE.into(), value: object_type });
    message.correlation_id = header(&request, "x-eagle-correlation-id").or(Some("INFLOW_{GUID}".into()));
    message.business_task_id = header(&request, "x-eagle-business-task-id");
    let wants_ticket = header(&request, "x-eagle-return-ticket").map_or(Some(false), |given| value::flag(&given));
    let wants_ticket = wants_ticket.ok_or_else(|| Problem::bad_request("x-eagle-return-ticket must be Y or N"))?;
    let submission =
        Submission { message, bulk: file, sender: user.into_inner(), dropped: None, file_name: None, day: None };
    Ok(tasks::respond(&request, StatusCode::OK, &service.gateway.call(submission, !wants_ticket).await?))
}

async fn read_form(incoming: &mut IncomingBody<'_>, mut file: Spool) -> Result<Form, Problem> {
    let (mut instructions, mut file_name) = (None, None);
    while let Some((field, given_name)) = incoming.next_field().await? {
        match field.to_ascii_lowercase().as_str() {
            "instructions" if instructions.is_none() => instructions = Some(incoming.small_part().await?),
            "file" if file_name.is_none() => {
                file_name = Some(given_name.as_deref().and_then(super::soap::last_part));
                incoming.copy_part(&mut file).await?;
            }
            _ => return Err(Problem::bad_request(format!("the part \"{field:.100}\" is one too many; {FORM}"))),
        }
    }
    let (instructions, file_name) = instructions.zip(file_name).ok_or_else(|| Problem::bad_request(FORM))?;
    Ok(Form { instructions, file_name, file })
}

/// The other instructions are for parts of Eagle that the gateway does not have.
fn resource_name(instructions: &str) -> Result<String, Problem> {
    // The parser puts all keys in lower case.
    let parsed = json::parse(instructions).map_err(|error| Problem::bad_request(format!("instructions: {error:#}")))?;
    let name = [&parsed, &parsed["parameters"]].into_iter().find_map(|each| each["resourcename"].as_str());
    let name = name.map(str::trim).filter(|name| !name.is_empty() && !name.contains(char::is_control));
    let missing = r#"instructions must name the type of the records, as in {"ResourceName": "warehouseposition"}"#;
    name.map(str::to_owned).ok_or_else(|| Problem::bad_request(missing))
}

fn header(request: &HttpRequest, name: &str) -> Option<String> {
    let text = String::from_utf8_lossy(request.headers().get(name)?.as_bytes());
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
