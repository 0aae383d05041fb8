//! `application.yaml`, read as Spring reads it: keys may be nested or dotted, in kebab case or camel case.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use serde_json::Value;

use crate::delivery::transport::http::parse_url;
use crate::platform::definitions::{Problems, read_text};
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
        let mut keys = read_text(file).and_then(|text| Keys::parse(&text)).map_err(&mut add).ok()?;
        let ics_url = keys.required_url(&["app.ics-base-url", "app.ecs-base-url"]).map_err(&mut add);
        let router_url = keys.url(&["app.dmaap-base-url"]).map_err(&mut add);
        let own_url = keys.required_url(&["app.dmaap-adapter-base-url"]).map_err(&mut add);
        let types_file = keys.take(&["app.configuration-filepath"]).map_err(&mut add);
        let token_file = keys.take(&["app.auth-token-file"]).map_err(&mut add);
        keys.refuse_zip_output().unwrap_or_else(&mut add);
        let proxy = keys.proxy().map_err(&mut add);
        let ports = keys.ports().map_err(&mut add);
        let log_levels = keys.log_levels().map_err(&mut add);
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
            ignored: keys.0.into_iter().map(|(key, _)| key).collect(),
        })
    }

    /// `path` is empty, or begins with a slash.
    pub fn own_url(&self, path: &str) -> String {
        format!("{}{path}", self.own_url.as_str().trim_end_matches('/'))
    }
}

/// The dotted keys that have a value and have not been taken yet. Errors never quote a value, because it could hold a
/// password.
struct Keys(Vec<(String, String)>);

impl Keys {
    fn parse(text: &str) -> anyhow::Result<Self> {
        // Strict booleans keep the log level OFF from being read as false.
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let mut keys = Self(Vec::new());
        keys.add("", serde_saphyr::from_str_with_options(text, options).context("it is not valid YAML")?);
        Ok(keys)
    }

    fn add(&mut self, key: &str, value: Value) {
        let dot = if key.is_empty() { "" } else { "." };
        match value {
            Value::Object(map) => {
                map.into_iter().for_each(|(name, value)| self.add(&format!("{key}{dot}{}", name.trim()), value))
            }
            Value::Null => {}
            Value::String(text) if text.trim().is_empty() => {}
            Value::String(text) => self.0.push((key.into(), text.trim().into())),
            other => self.0.push((key.into(), other.to_string())),
        }
    }

    /// Removes and returns the value that is given under any of these names.
    fn take(&mut self, names: &[&str]) -> anyhow::Result<Option<String>> {
        let plain = |key: &str| key.replace(['-', '_'], "").to_lowercase();
        let found = self.0.extract_if(.., |(key, _)| names.iter().any(|name| plain(name) == plain(key)));
        let mut values: Vec<String> = found.map(|(_, value)| value).collect();
        values.dedup();
        ensure!(values.len() <= 1, "{} is given twice, with different values", names[0]);
        Ok(values.pop())
    }

    fn url(&mut self, names: &[&str]) -> anyhow::Result<Option<Url>> {
        let Some(text) = self.take(names)? else { return Ok(None) };
        let url = parse_url(&text).filter(|url| url.query().is_none() && url.fragment().is_none());
        url.map(Some).with_context(|| format!("{} must be an http:// or https:// URL without a query", names[0]))
    }

    fn required_url(&mut self, names: &[&str]) -> anyhow::Result<Url> {
        self.url(names)?.with_context(|| format!("{} is missing", names[0]))
    }

    /// The adapter turns a port off with 0 or -1.
    fn port(&mut self, name: &str) -> anyhow::Result<Option<u16>> {
        let text = self.take(&[name])?.filter(|text| !matches!(text.as_str(), "0" | "-1"));
        text.map(|text| text.parse().ok().with_context(|| format!("{name} must be a port number"))).transpose()
    }

    fn ports(&mut self) -> anyhow::Result<(Option<u16>, Option<u16>)> {
        let ports = (self.port("server.http-port")?, self.port("server.port")?);
        ensure!(ports != (None, None), "server.http-port is missing, and so is server.port");
        Ok(ports)
    }

    fn refuse_zip_output(&mut self) -> anyhow::Result<()> {
        let is_on = self.take(&["app.zip-output"])?.is_some_and(|value| !value.eq_ignore_ascii_case("false"));
        ensure!(!is_on, "app.zip-output is not offered; set it to false");
        Ok(())
    }

    fn proxy(&mut self) -> anyhow::Result<Option<Url>> {
        match (self.take(&["app.webclient.http.proxy-host"])?, self.port("app.webclient.http.proxy-port")?) {
            (None, _) => Ok(None),
            (Some(_), None) => bail!("app.webclient.http.proxy-host needs a proxy-port"),
            (Some(host), Some(port)) => {
                let url = Url::parse(&format!("http://{host}:{port}")).ok().filter(|url| url.path() == "/");
                url.map(Some).context("app.webclient.http.proxy-host must be a host name, without http://")
            }
        }
    }

    fn log_levels(&mut self) -> anyhow::Result<Levels> {
        const PREFIX: &str = "logging.level.";
        let mut levels = Levels::default();
        for (key, level) in self.0.extract_if(.., |(key, _)| key.starts_with(PREFIX)) {
            let set = parse_level(&level).and_then(|level| levels.set(&key[PREFIX.len()..], Some(level)));
            set.with_context(|| format!("{key:?}"))?;
        }
        Ok(levels)
    }
}
