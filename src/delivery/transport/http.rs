//! A web server that takes files by PUT or POST.

use std::cell::Cell;
use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::blocking::{Body, Client, ClientBuilder, RequestBuilder, Response};
use reqwest::header::{CONTENT_DISPOSITION, CONTENT_TYPE, IF_NONE_MATCH, RETRY_AFTER};
use reqwest::{Method, StatusCode, Url};
use tempfile::SpooledTempFile;

use super::cfg::web_url;
use super::{
    Cfg, Endpoint, IfExists, Login, Notice, Published, Server, Settings, TIMEOUT, Tls, Transport, UploadKind,
    WebService, network_fault,
};
use crate::queue::Fault;

/// An upload that is slower than this many bytes a second counts as stuck.
const MIN_BYTES_PER_SECOND: u64 = 50_000;
/// Caps `Retry-After`, so that a server's mistake cannot stop its deliveries for days.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3_600);
pub(super) const MAX_IN_MEMORY: usize = 1 << 20;
const UNSAFE_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone, PartialEq)]
pub(super) struct HttpSettings {
    pub url: Url,
    login: Login,
    tls: Tls,
    is_post: bool,
}

impl Settings for HttpSettings {
    fn read(cfg: &mut Cfg<'_>, login: Login) -> anyhow::Result<Self> {
        let is_post = cfg.keys.choice("method", &[("PUT", false), ("POST", true)])? == Some(true);
        let url = web_url(&cfg.keys.required("url")?).context("url")?;
        Ok(Self { url, login, tls: cfg.tls()?, is_post })
    }

    fn check_login(&self) -> anyhow::Result<()> {
        // A server may need no login.
        Ok(())
    }

    fn server(&self) -> Option<Server> {
        Server::of(&self.url)
    }

    fn has_same_security(&self, other: &Self) -> bool {
        self.url.scheme() == other.url.scheme() && self.tls == other.tls
    }

    fn upload_kind(&self) -> UploadKind {
        if self.is_post { UploadKind::Message } else { UploadKind::ConditionalPut }
    }

    fn location(&self, name: &str) -> String {
        // The query is left out, because it may hold a token.
        self.target(name).as_str().split('?').next().unwrap_or_default().into()
    }

    fn connect(&self) -> Result<Box<dyn Transport>, Fault> {
        let client = ClientBuilder::from(client(self.tls.config()?)).build().map_err(network_fault)?;
        Ok(Box::new(Http { client, settings: self.clone(), retry_after: Cell::default() }))
    }
}

impl HttpSettings {
    /// A POST is sent to the URL itself, and a PUT to the file's name under it.
    fn target(&self, name: &str) -> Url {
        let mut url = self.url.clone();
        if let Some(mut path) = url.path_segments_mut().ok().filter(|_| !self.is_post) {
            path.pop_if_empty().push(name);
        }
        url
    }
}

impl Endpoint {
    /// Whether a connection to it can be used as a [`WebService`].
    pub(crate) fn is_web_service(&self) -> bool {
        self.settings::<HttpSettings>().is_some()
    }
}

pub(super) struct Http {
    pub client: Client,
    pub settings: HttpSettings,
    retry_after: Cell<Option<Duration>>,
}

/// Returns `None` unless the text is an `http://` or `https://` URL.
pub fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

pub fn client(tls: rustls::ClientConfig) -> reqwest::ClientBuilder {
    // A redirect would lead to a host that the operator has not chosen.
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(TIMEOUT / 3);
    client.tls_backend_preconfigured(tls)
}

/// Reports only the root cause of a failed request. The rest of the error is the library's own layers, and a URL that
/// may hold a password.
pub fn unanswered(error: reqwest::Error) -> Fault {
    let error = anyhow::Error::from(error.without_url());
    network_fault(anyhow::anyhow!("the request failed: {}", error.root_cause()))
}

/// Turns an error status into a fault. `body` is the beginning of the response's body.
pub fn refusal(status: StatusCode, body: &[u8]) -> Fault {
    let text = format!("the server answered {status}: {:.300}", error_message(&String::from_utf8_lossy(body)).trim());
    match status.as_u16() {
        300..=399 => Fault::Permanent(format!(
            "the server answered {status}. No redirect is followed; give the URL that it leads to"
        )),
        401 => Fault::Permanent(format!("{text}. Check the credentials that are set for it here")),
        408 | 425 | 429 | 500.. => Fault::Transient(text),
        _ => Fault::Permanent(text),
    }
}

/// Returns the message of a SOAP fault or of a JSON problem, or else the whole body.
fn error_message(body: &str) -> String {
    let in_soap = || Some(body.split_once("<faultstring>")?.1.split('<').next()?.to_owned());
    let in_json = || Some(serde_json::from_str::<serde_json::Value>(body).ok()?["detail"].as_str()?.to_owned());
    in_soap().or_else(in_json).unwrap_or_else(|| body.into())
}

impl Http {
    /// Sends a request with the login. A status other than success is a fault, unless `is_expected` accepts it.
    pub fn send(
        &self,
        mut request: RequestBuilder,
        is_expected: impl Fn(StatusCode) -> bool,
    ) -> Result<Response, Fault> {
        request = match &self.settings.login {
            Login { token: Some(token), .. } => request.bearer_auth(token),
            Login { user: Some(user), password, .. } => request.basic_auth(user, password.as_ref()),
            _ => request,
        };
        let response = request.send().map_err(unanswered)?;
        let (status, mut body) = (response.status(), Vec::new());
        if status.is_success() || is_expected(status) {
            return Ok(response);
        }
        let pause = retry_after(&response);
        _ = response.take(2_000).read_to_end(&mut body);
        Err(match (refusal(status, &body), pause) {
            (Fault::Transient(text), Some(pause)) => {
                self.retry_after.set(Some(pause));
                Fault::Transient(format!("{text} (it asks for a pause of {} s)", pause.as_secs()))
            }
            (fault, _) => fault,
        })
    }
}

/// Reads the header `Retry-After`, which holds seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - Utc::now()).to_std().ok();
    Some(text.parse().ok().map(Duration::from_secs).or_else(until_date)?.min(MAX_RETRY_AFTER))
}

/// Attaches the body with its length. Many servers refuse a body of unknown length, and with a length they can detect a
/// cut connection.
pub(super) fn with_body(request: RequestBuilder, mut body: SpooledTempFile) -> io::Result<RequestBuilder> {
    let length = body.stream_position()?;
    body.rewind()?;
    // A timeout on the request also covers its whole response, so only a large body gets one. The client's timeout
    // applies to each wait.
    let request = if body.is_rolled() {
        request.timeout(TIMEOUT + Duration::from_secs(length / MIN_BYTES_PER_SECOND))
    } else {
        request
    };
    Ok(request.body(Body::sized(body, length)))
}

impl Transport for Http {
    fn upload(&mut self, name: &str, content: &mut dyn Read, if_exists: IfExists) -> Result<Published, Fault> {
        let mut body = tempfile::spooled_tempfile(MAX_IN_MEMORY);
        io::copy(content, &mut body)?;
        let is_post = self.settings.is_post;
        let request = self.client.request(if is_post { Method::POST } else { Method::PUT }, self.settings.target(name));
        let mut request = with_body(request, body)?
            .header(
                CONTENT_DISPOSITION,
                format!("attachment; filename=\"{}\"", utf8_percent_encode(name, UNSAFE_IN_NAME)),
            )
            .header(CONTENT_TYPE, if name.ends_with(".xml") { "text/xml" } else { "application/octet-stream" });
        if is_post {
            request = request.header("SOAPAction", "\"\"");
        } else if if_exists == IfExists::Keep {
            request = request.header(IF_NONE_MATCH, "*");
        }
        let status = self.send(request, |status| status == StatusCode::PRECONDITION_FAILED && !is_post)?.status();
        Ok(if status.is_success() { Published::Done } else { Published::NameTaken })
    }

    fn send_notice(&mut self, notice: &Notice) -> Result<(), Fault> {
        self.send(self.client.post(self.settings.url.clone()).json(&notice.json), |_| false).map(drop)
    }

    fn read_back(&mut self, name: &str, out: &mut dyn Write) -> Result<bool, Fault> {
        let request = self.client.get(self.settings.target(name));
        match self.send(request, |status| status == StatusCode::NOT_IMPLEMENTED) {
            Ok(mut response) if response.status().is_success() => Ok(io::copy(&mut response, out).map(|_| true)?),
            Ok(_) | Err(Fault::Permanent(_)) => Ok(false),
            Err(fault) => Err(fault),
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        self.retry_after.get()
    }

    fn as_web_service(&self) -> Option<WebService<'_>> {
        Some(WebService(self))
    }

    fn probe(&mut self) -> Result<(), Fault> {
        // A server that takes files may well refuse a HEAD. So only the statuses for a wrong password and for a server
        // that is down count as failures.
        self.send(self.client.head(self.settings.url.clone()), |status| !matches!(status.as_u16(), 401 | 502..=504))
            .map(drop)
    }
}
