//! The O-RAN information producer, which does the work of the DMaaP adapter.
//!
//! ```text
//!        ICS ── callbacks ── store (jobs) ── leader ── ics (registers, reconciles)
//!                                              │
//! Message Router ── router ─┐                  ▼         ┌─ post_builder ── job_sender ── consumer
//!     task table ── tasks ──┴─ backlog, one for a type ──┴─ post_builder ── job_sender ── consumer
//! ```
//!
//! Every node answers callbacks, and one node, the [leader], does the rest. Each job has a position in its type's
//! backlog and moves at its own pace, so that no consumer waits for another. ICS is the Information Coordinator
//! Service.

mod backlog;
pub mod batch;
mod callbacks;
mod config;
mod failure_log;
mod filter;
mod ics;
mod job;
mod job_sender;
mod json_path;
mod leader;
mod post_builder;
mod router;
mod store;
mod supervisor;
mod tasks;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::header::AUTHORIZATION;
use reqwest::{Client, Proxy, RequestBuilder, Response};
use sqlx::PgPool;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use config::Types;
pub use config::{Config, Settings};

use crate::delivery::transport::{self, http::unanswered};
use crate::entrances::http::{Certificate, Listener};
use crate::platform::database::Database;
use crate::queue::Fault;

const CONNECTIONS: u32 = 6;

struct Producer {
    config: Config,
    types: watch::Sender<Types>,
    /// The addresses that the host name of ICS resolves to, or `None` before the first look-up.
    ics_addresses: watch::Sender<Option<Vec<IpAddr>>>,
    pool: PgPool,
    direct: Client,
    proxied: Client,
    stopping: CancellationToken,
}

impl Config {
    /// The returned future runs until `stopping` is cancelled and the polls in flight have ended.
    pub fn start(
        self,
        stopping: CancellationToken,
        database: &Database,
        certificate: Option<Certificate>,
    ) -> anyhow::Result<impl Future<Output = ()> + Send + use<>> {
        let listeners = self.listeners(certificate.clone())?;
        let mut tls = self.tls.config()?;
        // Like the adapter, the producer presents its server certificate when a server asks for a client certificate.
        if let Some(certificate) = certificate {
            tls.client_auth_cert_resolver = certificate;
        }
        let client = || transport::http::client(tls.clone()).no_proxy();
        let direct = client().build()?;
        let proxied = match &self.application.proxy {
            Some(url) => client().proxy(Proxy::all(url.clone())?).build()?,
            None => direct.clone(),
        };
        if !self.application.ignored.is_empty() {
            tracing::info!(keys = self.application.ignored.join(", "), "application.yaml has keys that are ignored");
        }
        let producer = Arc::new(Producer {
            types: watch::Sender::new(self.types.clone()),
            config: self,
            ics_addresses: watch::Sender::default(),
            pool: database.pool(CONNECTIONS),
            direct,
            proxied,
            stopping,
        });
        let server = callbacks::serve(producer.clone(), listeners)?;
        let handle = server.handle();
        tokio::spawn(server);
        Ok(async move {
            tokio::select! {
                () = leader::run(&producer) => {}
                () = producer.config.follow_types(&producer.types) => {}
                () = callbacks::follow_ics_addresses(&producer) => {}
            }
            handle.stop(false).await;
        })
    }

    fn listeners(&self, tls: Option<Certificate>) -> anyhow::Result<Vec<Listener>> {
        let (application, address) = (&self.application, self.listen_address());
        let secure = application.tls_port.filter(|_| tls.is_some());
        let is_called_by_tls = application.own_url.scheme() == "https"
            && application.own_url.port_or_known_default() == application.tls_port;
        ensure!(
            secure.is_some() || (application.http_port.is_some() && !is_called_by_tls),
            "ICS is to call server.port of application.yaml, which needs tls_certificate and tls_key. \
             Set them, or let app.dmaap-adapter-base-url name server.http-port"
        );
        let ports = application.http_port.map(|port| (port, None)).into_iter().chain(secure.map(|port| (port, tls)));
        let listeners = ports.map(|(port, tls)| Listener::bind(SocketAddr::new(address, port), tls));
        listeners.collect::<anyhow::Result<_>>().context("cannot start the information producer")
    }
}

impl Producer {
    /// Sends a request with the bearer token, unless the URL has a sign-in of its own. The token's file is read each
    /// time, because another program renews it.
    async fn send(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let (client, request) = request.build_split();
        let mut request = request.map_err(unanswered)?;
        if let Some(path) = &self.config.application.token_file
            && !request.headers().contains_key(AUTHORIZATION)
        {
            let token = tokio::fs::read_to_string(path).await;
            let token = token.map_err(|error| Fault::Transient(format!("cannot read {}: {error}", path.display())))?;
            request = RequestBuilder::from_parts(client.clone(), request)
                .bearer_auth(token.trim())
                .build()
                .map_err(unanswered)?;
        }
        client.execute(request).await.map_err(unanswered)
    }
}

/// Turns a response with an error status into a fault.
async fn successful(mut response: Response) -> Result<Response, Fault> {
    if response.status().is_success() {
        return Ok(response);
    }
    let body = response.chunk().await.ok().flatten().unwrap_or_default();
    Err(transport::http::refusal(response.status(), &body))
}

/// Returns false if `stop` has cut the pause short.
async fn pause(length: Duration, stop: &CancellationToken) -> bool {
    stop.run_until_cancelled(tokio::time::sleep(length)).await.is_some()
}
