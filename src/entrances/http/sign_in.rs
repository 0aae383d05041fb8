//! HTTP Basic sign-in.

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{AUTHORIZATION, HOST, ORIGIN};
use actix_web::middleware::Next;
use actix_web::{HttpMessage, HttpRequest, web};
use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::mem::decode_latin1;

use super::body_limiter::BodyLimiter;
use super::drain::drain_before;
use super::{Problem, Service};
use crate::formats::soap::Password;
use crate::platform::users::{Role, User};

/// Lets only signed-in requests through. Handlers get the user as `web::ReqData<User>`.
pub(super) async fn required(
    service: web::Data<Service>,
    limiter: web::Data<BodyLimiter>,
    mut request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    match check(&service, request.request(), basic(request.request())).await {
        Ok(user) => request.extensions_mut().insert(user),
        Err(problem) => {
            drain_before(&problem, request.take_payload(), &service.gateway.context.arrivals.limits, &limiter).await;
            return Err(problem.into());
        }
    };
    next.call(request).await
}

pub(super) async fn check(service: &Service, request: &HttpRequest, given: Option<Password>) -> Result<User, Problem> {
    if !request.method().is_safe() && is_from_another_site(request) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "a page of another site may not change anything here"));
    }
    let missing =
        || Problem::new(StatusCode::UNAUTHORIZED, "sign in by HTTP Basic, or by WS-Security with a text password");
    let Password { user, password } = given.ok_or_else(missing)?;
    Ok(service.sign_in.check(&user, &password, request.peer_addr().map(|address| address.ip())).await?)
}

pub(super) fn require(user: &User, role: Role, what: &str) -> Result<(), Problem> {
    let refusal = || Problem::new(StatusCode::FORBIDDEN, format!("{what} takes the role {role}"));
    user.role.includes(role).then_some(()).ok_or_else(refusal)
}

/// Detects a cross-site request. A browser adds its user's password to a request from any page. It also sends headers
/// that name the page's site, and a page cannot forge those. Other clients do not send them.
fn is_from_another_site(request: &HttpRequest) -> bool {
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header(HOST.as_str()).or(request.uri().authority().map(|authority| authority.as_str()));
    match (header("sec-fetch-site"), header(ORIGIN.as_str())) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != host),
        (None, None) => false,
    }
}

pub(super) fn basic(request: &HttpRequest) -> Option<Password> {
    let (scheme, encoded) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("Basic"))?;
    // Basic names no encoding. Python, .NET and older Java send ISO-8859-1, and RFC 7617 has servers take both.
    let text = String::from_utf8(decoded).unwrap_or_else(|other| decode_latin1(other.as_bytes()).into_owned());
    let (user, password) = text.split_once(':')?;
    Some(Password { user: user.into(), password: password.into() })
}
