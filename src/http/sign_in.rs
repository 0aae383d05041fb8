//! HTTP Basic sign-in.

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::AUTHORIZATION;
use actix_web::middleware::Next;
use actix_web::{HttpMessage, HttpRequest, web};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Problem, Service, body};
use crate::soap::Password;
use crate::users::User;

/// Lets only signed-in requests through. Handlers get the user as `web::ReqData<User>`.
pub(super) async fn required(
    service: web::Data<Service>,
    mut request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    match check(&service, request.request(), basic(request.request())).await {
        Ok(user) => request.extensions_mut().insert(user),
        Err(problem) => {
            body::drain(request.take_payload()).await;
            return Err(problem.into());
        }
    };
    next.call(request).await
}

pub(super) async fn check(service: &Service, request: &HttpRequest, given: Option<Password>) -> Result<User, Problem> {
    let missing =
        || Problem::new(StatusCode::UNAUTHORIZED, "sign in by HTTP Basic, or by WS-Security with a text password");
    let Password { user, password } = given.ok_or_else(missing)?;
    Ok(service.sign_in.check(&user, &password, request.peer_addr().map(|address| address.ip())).await?)
}

pub(super) fn basic(request: &HttpRequest) -> Option<Password> {
    let (scheme, encoded) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("Basic"))?;
    let (user, password) = std::str::from_utf8(&decoded).ok()?.split_once(':')?;
    Some(Password { user: user.into(), password: password.into() })
}
