//! The commands' HTTP client.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::blocking::{Body, RequestBuilder};
use reqwest::{Certificate, Method, StatusCode, Url};

use crate::app::local::Address;
use crate::eagleml::Reply;
use crate::home::Home;
use crate::users::SignIn;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Connection")]
pub(super) struct Connection {
    /// The gateway's address [default: the one that runs from the home]
    #[arg(long, env = "EAGLEGATE_URL")]
    url: Option<Url>,
    /// Sign in as this user
    #[arg(long, env = "EAGLEGATE_USER", requires = "password")]
    user: Option<String>,
    /// Prefer the variable: other users of this machine can see a flag
    #[arg(long, env = "EAGLEGATE_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// Also trust this PEM certificate
    #[arg(long, env = "EAGLEGATE_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

pub(super) struct Client {
    http: reqwest::blocking::Client,
    base: Url,
    user: String,
    password: String,
}

impl Client {
    pub fn connect(home: &Home, connection: &Connection) -> anyhow::Result<Self> {
        let given = connection.user.clone().zip(connection.password.clone());
        let mut http = reqwest::blocking::Client::builder().timeout(None).connect_timeout(Duration::from_secs(10));
        let (base, (user, password)) = match &connection.url {
            Some(url) => (url.clone(), given.context("--url needs --user and EAGLEGATE_PASSWORD")?),
            None => {
                let local = Address::find(home).with_context(|| {
                    format!(
                        "no gateway runs from {}. Start one with `eaglegate serve`, or give --home or --url",
                        home.root().display()
                    )
                })?;
                http = http.no_proxy();
                let plain = [&local.admin_url, &local.url].into_iter().find(|url| url.starts_with("http:"));
                (plain.unwrap_or(&local.url).parse()?, given.unwrap_or((SignIn::LOCAL_USER.into(), local.password)))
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

    pub fn submit(&self, message: impl Read + Send + 'static) -> anyhow::Result<Reply> {
        self.reply(self.request(Method::POST, &[]).header("Content-Type", "text/xml").body(Body::new(message)))
    }

    pub fn status(&self, id: &str, wait: bool) -> anyhow::Result<Reply> {
        loop {
            let mut request = self.request(Method::GET, &[id]).build()?;
            request.url_mut().set_query(wait.then_some("wait=30"));
            let reply = self.reply(RequestBuilder::from_parts(self.http.clone(), request))?;
            if !wait || reply.is_final() {
                return Ok(reply);
            }
        }
    }

    fn request(&self, method: Method, under_tasks: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        // The address of the SOAP endpoint serves as well as the gateway's root.
        url.set_path(self.base.path().trim_end_matches("/EagleMLWebService20").trim_end_matches("/services/eagle/v2"));
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["eagle", "v2", "tasks"]).extend(under_tasks);
        }
        self.http.request(method, url).basic_auth(&self.user, Some(&self.password)).header("Accept", "application/json")
    }

    fn reply(&self, request: RequestBuilder) -> anyhow::Result<Reply> {
        let response = request.send().with_context(|| format!("cannot reach the gateway at {}", self.base))?;
        let status = response.status();
        let answer: serde_json::Value = response.json().with_context(|| format!("{} answered {status}", self.base))?;
        match answer["detail"].as_str() {
            Some(detail) if status == StatusCode::BAD_REQUEST => bail!("{detail}"),
            Some(detail) => bail!("{detail} ({status})"),
            None => Ok(serde_json::from_value(answer)?),
        }
    }
}
