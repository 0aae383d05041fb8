//! An error that is answered with an HTTP status, and not with an EagleML reply.

use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use actix_web::{HttpResponse, ResponseError};

use crate::formats::limits::Exceeded;
use crate::formats::xml::{self, Cause};
use crate::gateway::Denied;
use crate::platform::users::Rejection;

#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: detail.to_string() }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    /// Returns the problem as JSON, in the format of RFC 9457.
    pub fn response(&self) -> HttpResponse {
        let title = self.status.canonical_reason();
        let body = serde_json::json!({"status": self.status.as_u16(), "title": title, "detail": self.detail});
        self.response_with("application/problem+json".into(), format!("{body}\n"))
    }

    pub fn response_with(&self, content_type: String, body: String) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        match self.status {
            StatusCode::UNAUTHORIZED => {
                response.insert_header((WWW_AUTHENTICATE, "Basic realm=\"eaglegate\", charset=\"UTF-8\""))
            }
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => response.insert_header((RETRY_AFTER, 2)),
            _ => &mut response,
        };
        response.insert_header((CONTENT_TYPE, content_type)).body(body)
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        self.response()
    }
}

impl From<Denied> for Problem {
    fn from(denied: Denied) -> Self {
        match denied {
            Denied::Forbidden(detail) => Self::new(StatusCode::FORBIDDEN, detail),
            Denied::Unavailable(detail) => Self::unavailable(detail),
        }
    }
}

impl From<Rejection> for Problem {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Wrong => Self::new(StatusCode::UNAUTHORIZED, "wrong user name or password"),
            Rejection::Throttled => Self::new(StatusCode::TOO_MANY_REQUESTS, "too many failed sign-ins"),
            Rejection::Unavailable(error) => error.into(),
        }
    }
}

impl From<sqlx::Error> for Problem {
    fn from(error: sqlx::Error) -> Self {
        Denied::from(error).into()
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        Denied::from(error).into()
    }
}

impl From<Exceeded> for Problem {
    fn from(exceeded: Exceeded) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, exceeded)
    }
}

impl From<xml::Error> for Problem {
    fn from(error: xml::Error) -> Self {
        match error.cause {
            Cause::Io(error) => error.into(),
            Cause::Exceeded(_) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, error),
            _ => Self::bad_request(error),
        }
    }
}
