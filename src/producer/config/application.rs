//! `application.yaml`, read as Spring reads it: keys may be nested or dotted, in kebab case or camel case.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use reqwest::Url;

use crate::delivery::transport::http::parse_url;
use crate::platform::definitions::{Keys, Problems, read_text};
use crate::platform::logging::{Levels, parse_level};

pub struct Application {
    pub ics_url: Url,
    pub router_url: Option<Url>,
    /// The base of our callback URLs.
    pub own_url: Url,
    pub types_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub proxy: Option<Url>,
    pub http_port: Option<u16>,
    pub tls_port: Option<u16>,
    pub log_levels: Levels,
    pub ignored: Vec<String>,
}

impl Application {
    pub fn read(file: &Path, problems: &mut Problems) -> Option<Self> {
        let mut add = |problem: anyhow::Error| problems.add(file.display(), format!("{problem:#}"));
        let mut keys = read_text(file).and_then(|text| parse_yaml(&text)).map_err(&mut add).ok()?;
        keys.alias("app.ecs-base-url", "app.ics-base-url");
        let ics_url = required_url(&mut keys, "app.ics-base-url").map_err(&mut add);
        let router_url = url(&mut keys, "app.dmaap-base-url").map_err(&mut add);
        let own_url = required_url(&mut keys, "app.dmaap-adapter-base-url").map_err(&mut add);
        let types_file = keys.text("app.configuration-filepath").map_err(&mut add);
        let token_file = keys.text("app.auth-token-file").map_err(&mut add);
        refuse_zip_output(&mut keys).unwrap_or_else(&mut add);
        let proxy = proxy(&mut keys).map_err(&mut add);
        let ports = ports(&mut keys).map_err(&mut add);
        let log_levels = log_levels(&mut keys).map_err(&mut add);
        let (http_port, tls_port) = ports.ok()?;
        Some(Self {
            ics_url: ics_url.ok()?,
            router_url: router_url.ok()?,
            own_url: own_url.ok()?,
            types_file: types_file.ok()?.map(PathBuf::from),
            token_file: token_file.ok()?.map(|name| file.with_file_name("").join(name)),
            proxy: proxy.ok()?,
            http_port,
            tls_port,
            log_levels: log_levels.ok()?,
            ignored: keys.into_remaining(),
        })
    }

    /// `path` is empty, or begins with a slash.
    pub fn own_url(&self, path: &str) -> String {
        format!("{}{path}", self.own_url.as_str().trim_end_matches('/'))
    }
}

fn parse_yaml(text: &str) -> anyhow::Result<Keys> {
    // Without strict booleans, the log level OFF would be read as false. A snippet could quote a password.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    Ok(Keys::dotted(serde_saphyr::from_str_with_options(text, options).context("it is not valid YAML")?))
}

fn url(keys: &mut Keys, key: &'static str) -> anyhow::Result<Option<Url>> {
    keys.parsed(key, "an http:// or https:// URL without a query", |text| {
        parse_url(text).filter(|url| url.query().is_none() && url.fragment().is_none())
    })
}

fn required_url(keys: &mut Keys, key: &'static str) -> anyhow::Result<Url> {
    url(keys, key)?.with_context(|| format!("{key} is missing"))
}

/// The adapter turns a port off with 0 or -1.
fn port(keys: &mut Keys, key: &'static str) -> anyhow::Result<Option<u16>> {
    let parse = |text: &str| if matches!(text, "0" | "-1") { Some(None) } else { text.parse().ok().map(Some) };
    Ok(keys.parsed(key, "a port number", parse)?.flatten())
}

fn ports(keys: &mut Keys) -> anyhow::Result<(Option<u16>, Option<u16>)> {
    let ports = (port(keys, "server.http-port")?, port(keys, "server.port")?);
    ensure!(ports != (None, None), "server.http-port is missing, and so is server.port");
    Ok(ports)
}

fn refuse_zip_output(keys: &mut Keys) -> anyhow::Result<()> {
    let is_on = keys.text("app.zip-output")?.is_some_and(|value| !value.eq_ignore_ascii_case("false"));
    ensure!(!is_on, "app.zip-output is not offered; set it to false");
    Ok(())
}

fn proxy(keys: &mut Keys) -> anyhow::Result<Option<Url>> {
    match (keys.text("app.webclient.http.proxy-host")?, port(keys, "app.webclient.http.proxy-port")?) {
        (None, _) => Ok(None),
        (Some(_), None) => bail!("app.webclient.http.proxy-host needs a proxy-port"),
        (Some(host), Some(port)) => {
            let url = Url::parse(&format!("http://{host}:{port}")).ok().filter(|url| url.path() == "/");
            url.map(Some).context("app.webclient.http.proxy-host must be a host name, without http://")
        }
    }
}

fn log_levels(keys: &mut Keys) -> anyhow::Result<Levels> {
    const PREFIX: &str = "logging.level.";
    let mut levels = Levels::default();
    for (key, level) in keys.take_prefixed(PREFIX) {
        let set = parse_level(&level).and_then(|level| levels.set(&key[PREFIX.len()..], Some(level)));
        set.with_context(|| format!("{key:?}"))?;
    }
    Ok(levels)
}
