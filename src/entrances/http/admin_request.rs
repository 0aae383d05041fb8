//! Restricts the console, the metrics and the log API to the admin listener.

use std::future::{Ready, ready};

use actix_web::{FromRequest, HttpMessage, HttpRequest, web};

use super::{Problem, Service, sign_in};
use crate::platform::users::{Role, User};

/// A signed-in user's request on the admin listener. On the public listener, a handler that takes this argument answers
/// 404.
pub(super) struct AdminRequest {
    pub user: User,
    pub service: web::Data<Service>,
    pub http: HttpRequest,
}

impl AdminRequest {
    fn of(request: &HttpRequest) -> Result<Self, Problem> {
        let signed_in = request.extensions().get::<User>().cloned().zip(request.app_data::<web::Data<Service>>());
        let (user, service) = signed_in.expect("the route lies behind the sign-in");
        if request.app_config().local_addr() != service.admin_address {
            let port = service.admin_address.port();
            return Err(Problem::not_found(format!("this is served only on the admin listener, at port {port}")));
        }
        Ok(Self { user, service: service.clone(), http: request.clone() })
    }

    pub fn may(&self, role: Role) -> bool {
        self.user.role.includes(role)
    }

    pub fn require(&self, role: Role, what: &str) -> Result<(), Problem> {
        sign_in::require(&self.user, role, what)
    }

    pub fn zone(&self) -> chrono_tz::Tz {
        self.service.gateway.definitions().time_zone
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let pairs = web::Query::<Vec<(String, String)>>::from_query(self.http.query_string()).ok()?;
        pairs.0.into_iter().find_map(|(key, value)| (key == name).then_some(value))
    }
}

impl FromRequest for AdminRequest {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut actix_web::dev::Payload) -> Self::Future {
        ready(Self::of(request))
    }
}
