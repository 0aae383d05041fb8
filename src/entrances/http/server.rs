//! The listeners, and TLS.

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use actix_web::dev::Server;
use actix_web::{App, HttpServer, web};
use anyhow::Context;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;

use super::Certificate;

pub struct Listener {
    socket: TcpListener,
    tls: Option<ServerConfig>,
}

impl Listener {
    pub fn bind(address: SocketAddr, certificate: Option<Certificate>) -> anyhow::Result<Self> {
        let builder = ServerConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        let tls = certificate.map(|certificate| builder.with_cert_resolver(certificate));
        let socket = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        // The standard library's backlog of 128 would drop connections in a burst.
        nix::sys::socket::listen(&socket, nix::sys::socket::Backlog::MAXCONN)?;
        // Connections inherit these options. The timeout ends a connection whose client has stopped reading, which
        // actix would keep for ever.
        nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::TcpUserTimeout, &60_000)?;
        // The keepalive ends a connection whose client has vanished in the middle of a request's headers.
        nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::KeepAlive, &true)?;
        Ok(Self { socket, tls })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Returns the URL by which a program on this machine reaches the listener.
    pub fn url(&self) -> std::io::Result<String> {
        let mut address = self.address()?;
        if address.ip().is_unspecified() {
            address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        Ok(format!("{}://{address}", if self.tls.is_some() { "https" } else { "http" }))
    }
}

pub fn serve(
    listeners: impl IntoIterator<Item = Listener>,
    routes: impl Fn(&mut web::ServiceConfig) + Clone + Send + 'static,
) -> std::io::Result<Server> {
    let mut server = HttpServer::new(move || App::new().configure(&routes))
        .disable_signals()
        .tcp_nodelay(true)
        // This is longer than clients keep an idle connection, so that we never close one just as it is reused.
        .keep_alive(Duration::from_secs(120))
        .shutdown_timeout(2);
    for Listener { socket, tls } in listeners {
        server = match tls {
            Some(tls) => server.listen_rustls_0_23(socket, tls)?,
            None => server.listen(socket)?,
        };
    }
    Ok(server.run())
}
