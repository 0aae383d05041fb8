//! What the Content-Type header says about a body.

use actix_web::HttpRequest;
use actix_web::http::header::CONTENT_TYPE;
use encoding_rs::Encoding;
use mime::Mime;

use crate::formats::xml::encoding_named;

#[derive(Default)]
pub(super) struct MediaType {
    pub charset: Option<&'static Encoding>,
    pub boundary: Option<String>,
    pub action: Option<String>,
    pub is_soap_12: bool,
}

impl MediaType {
    pub fn of(request: &HttpRequest) -> Self {
        Self::parse(request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default())
    }

    pub fn parse(header: &str) -> Self {
        // The action may also stand inside MTOM's start-info, in escaped quotes that the parser does not take.
        let action = header.split_once("action=").and_then(|(_, rest)| rest.split(';').next()).map(str::to_owned);
        let parsed: Option<Mime> = header.replace("\\\"", "").parse().ok();
        let parameter = |name: mime::Name<'static>| Some(parsed.as_ref()?.get_param(name)?.as_str());
        Self {
            charset: parameter(mime::CHARSET).and_then(encoding_named),
            boundary: parameter(mime::BOUNDARY).map(str::to_owned),
            action,
            is_soap_12: header.contains("application/soap+xml"),
        }
    }
}
