//! The URL of an outside Postgres.

use std::net::IpAddr;

use anyhow::anyhow;
use reqwest::Url;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use super::cause;

/// Parses the URL. A server on another machine must show a valid certificate for its name, unless the URL or
/// `PGSSLMODE` says otherwise.
pub(super) fn parse(url: &str) -> anyhow::Result<PgConnectOptions> {
    let form = "postgres://user:password@host/database";
    let options: PgConnectOptions =
        url.parse().map_err(|error| anyhow!("DATABASE_URL is not a Postgres URL such as {form}: {}", cause(&error)))?;
    let url = Url::parse(url)?;
    let given = |keys: &[&str], variable: &str| {
        let in_url = url.query_pairs().find(|(key, _)| keys.contains(&&**key)).map(|(_, value)| value.into_owned());
        in_url.or_else(|| std::env::var(variable).ok().filter(|value| !value.is_empty()))
    };
    let address = given(&["hostaddr"], "PGHOSTADDR");
    let is_here =
        options.get_socket().is_some() || is_local(options.get_host()) && address.as_deref().is_none_or(is_local);
    let is_chosen = given(&["sslmode", "ssl-mode"], "PGSSLMODE").is_some();
    Ok(if is_here || is_chosen { options } else { options.ssl_mode(PgSslMode::VerifyFull) })
}

fn is_local(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.starts_with('/') || host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|each| each.is_loopback())
}

/// Tells the operator what to do about a failure to connect, if TLS is its cause.
pub(super) fn remedy(error: &sqlx::Error) -> &'static str {
    match error {
        sqlx::Error::Tls(_) => ". Give Postgres a certificate, or add sslmode=disable to the URL to use plain text",
        sqlx::Error::Io(error) if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
            ". Name the host as its certificate does, and add sslrootcert=FILE to the URL for a private authority. \
             With sslmode=require the certificate is not checked"
        }
        _ => "",
    }
}
