//! `/eagle/v2/configurations`, which saves and removes credentials. It lists their names, but never returns a secret.

use actix_web::{HttpRequest, HttpResponse, web};
use serde_json::json;

use super::sign_in::require;
use super::{Problem, Service};
use crate::delivery::credentials::{self, Credentials, Name};
use crate::platform::audit;
use crate::platform::users::{Role, User};

pub(super) async fn list(
    request: HttpRequest,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    let parts: Vec<&str> = ["group", "name"].iter().filter_map(|part| request.match_info().get(part)).collect();
    let prefix = Some(parts.join("/")).filter(|prefix| !prefix.is_empty());
    let names = as_admin(&user, &service, move |store| store.list(prefix.as_deref())).await?;
    Ok(HttpResponse::Ok().json(json!({ "credentials": names })))
}

pub(super) async fn save(
    path: web::Path<(String, String)>,
    body: String,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    let name = name(&path)?;
    let (saved, value) = (
        name.to_string(),
        credentials::parse_object(&body).map_err(|problem| Problem::bad_request(format!("{problem:#}")))?,
    );
    as_admin(&user, &service, move |store| store.set(&name, &value)).await?;
    audit::record(&service.gateway.pool, &user.name, "saved the credential", &saved).await?;
    Ok(HttpResponse::Ok().json(json!({ "credentials": [saved] })))
}

pub(super) async fn remove(
    path: web::Path<(String, String)>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    let name = name(&path)?;
    let removed = name.to_string();
    if !as_admin(&user, &service, move |store| store.remove(&name)).await? {
        return Err(Problem::not_found(format!("there is no credential {removed}")));
    }
    audit::record(&service.gateway.pool, &user.name, "removed the credential", &removed).await?;
    Ok(HttpResponse::NoContent().finish())
}

fn name((group, name): &(String, String)) -> Result<Name, Problem> {
    Name::parse(&format!("{group}/{name}")).map_err(Problem::bad_request)
}

async fn as_admin<T: Send + 'static>(
    user: &User,
    service: &Service,
    work: impl FnOnce(&Credentials) -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Problem> {
    require(user, Role::Admin, "managing credentials")?;
    service
        .gateway
        .context
        .with_profiles(move |profiles| work(&profiles.credentials))
        .await
        .map_err(Problem::unavailable)
}
