//! The commands' HTTP client.

use std::io::{IsTerminal, Read, stdin};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::blocking::{Body, RequestBuilder, Response};
use reqwest::{Certificate, Method, StatusCode, Url};
use serde::de::DeserializeOwned;

use super::{access, secret_input};
use crate::app::local::Address;
use crate::formats::eagleml::Reply;
use crate::platform::home::Home;
use crate::platform::users::SignIn;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Connection")]
pub(super) struct ConnectionArgs {
    /// The gateway's address [default: the one that runs from the home]
    #[arg(long, env = "EAGLEGATE_URL", value_parser = http_url)]
    url: Option<Url>,
    /// Sign in as this user, with the password in EAGLEGATE_PASSWORD or typed at the terminal
    #[arg(long, env = "EAGLEGATE_USER")]
    user: Option<String>,
    /// This option exists only so that its refusal can say what to use instead
    #[arg(long, hide = true)]
    password: Option<String>,
    /// Also trust this PEM certificate
    #[arg(long, env = "EAGLEGATE_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl ConnectionArgs {
    /// Returns `None` if no user is given.
    fn password(&self) -> anyhow::Result<Option<String>> {
        ensure!(
            self.password.is_none(),
            "other users of this machine can see --password; set EAGLEGATE_PASSWORD instead"
        );
        let Some(user) = &self.user else { return Ok(None) };
        Ok(Some(match std::env::var("EAGLEGATE_PASSWORD") {
            Ok(password) => password,
            Err(_) if stdin().is_terminal() => secret_input::line(&format!("Password of {user}: "))?,
            Err(_) => bail!("--user needs its password in EAGLEGATE_PASSWORD"),
        }))
    }
}

pub(super) struct Client {
    http: reqwest::blocking::Client,
    base: Url,
    user: String,
    password: String,
}

impl Client {
    pub fn connect(home: &Home, connection: &ConnectionArgs) -> anyhow::Result<Self> {
        let given = connection.user.clone().zip(connection.password()?);
        let mut http = reqwest::blocking::Client::builder().timeout(None).connect_timeout(Duration::from_secs(10));
        let (base, (user, password)) = match &connection.url {
            Some(url) => (url.clone(), given.context("--url needs --user and EAGLEGATE_PASSWORD")?),
            None => {
                access::require_readable(home)?;
                let local = Address::find(home).with_context(|| {
                    format!(
                        "no gateway runs from {}. Start one with `eaglegate serve`, or give --home or --url",
                        home.root().display()
                    )
                })?;
                http = http.no_proxy();
                let local_user = format!("{}{}", SignIn::LOCAL_USER, access::login());
                let plain = [&local.admin_url, &local.url].into_iter().find(|url| url.starts_with("http:"));
                (plain.unwrap_or(&local.url).parse()?, given.unwrap_or((local_user, local.password)))
            }
        };
        let mut trusted = Vec::new();
        if let Some(path) = &connection.ca_file {
            trusted = Certificate::from_pem_bundle(
                &std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?,
            )?;
        }
        // Reading the system's certificates takes longer than a whole command, and plain HTTP needs none.
        http = if base.scheme() == "https" { http.tls_certs_merge(trusted) } else { http.tls_certs_only(trusted) };
        Ok(Self { http: http.build()?, base, user, password })
    }

    pub fn submit(&self, file_name: &str, message: impl Read + Send + 'static) -> anyhow::Result<Reply> {
        let request = self.request(Method::POST, &["tasks"], &[("fileName", file_name)]);
        self.answer(request.header("Content-Type", "text/xml").body(Body::new(message)))
    }

    /// Returns the TSR, once the task has ended or `seconds` have passed.
    pub fn status(&self, id: &str, seconds: u32) -> anyhow::Result<Reply> {
        self.get(&["tasks", id], &[("wait", &seconds.to_string())])
    }

    pub fn download(&self, path: &[&str], query: &[(&str, &str)]) -> anyhow::Result<Response> {
        let response = self.send(self.request(Method::GET, path, query))?;
        let status = response.status();
        if !status.is_success() {
            self.json(response)?;
            bail!("{} answered {status}", self.base);
        }
        Ok(response)
    }

    /// `path` is under `/eagle/v2`.
    pub fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> anyhow::Result<T> {
        self.answer(self.request(Method::GET, path, query))
    }

    pub fn post<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> anyhow::Result<T> {
        self.answer(self.request(Method::POST, path, query))
    }

    fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.base.clone();
        // `--url` may name the SOAP endpoint instead of the gateway's root.
        url.set_path(self.base.path().trim_end_matches("/EagleMLWebService20").trim_end_matches("/services/eagle/v2"));
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["eagle", "v2"]).extend(path);
        }
        url.query_pairs_mut().clear().extend_pairs(query);
        self.http.request(method, url).basic_auth(&self.user, Some(&self.password)).header("Accept", "application/json")
    }

    fn answer<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        Ok(serde_json::from_value(self.json(self.send(request)?)?)?)
    }

    fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        request.send().map_err(|error| {
            let cause = anyhow::Error::from(error).root_cause().to_string();
            anyhow!("cannot reach the gateway at {}: {cause}. Check that it runs, and its scheme and port", self.base)
        })
    }

    /// Reads a JSON answer. If it describes a problem, that becomes the error.
    fn json(&self, response: Response) -> anyhow::Result<serde_json::Value> {
        let status = response.status();
        let answer: serde_json::Value = response.json().with_context(|| format!("{} answered {status}", self.base))?;
        match answer["detail"].as_str() {
            Some(detail) if matches!(status, StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY) => {
                bail!("{detail}")
            }
            Some(detail) => bail!("{detail} ({status})"),
            None => Ok(answer),
        }
    }
}

fn http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("write it like https://gateway.example:20421")
}
