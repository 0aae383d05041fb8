//! A minimal HTTP client. It shares two cores with the gateway and Postgres, so it must cost as little as pgbench.

use std::cell::Cell;
use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream::{FuturesUnordered, StreamExt};
use memchr::memmem::find;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub const SOAP: &str = "/EagleMLWebService20";

fn head(first_line: &str) -> String {
    let password = BASE64_STANDARD.encode(format!("admin:{}", crate::rig::PASSWORD));
    format!("{first_line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic {password}\r\n")
}

pub fn get(path: &str) -> String {
    head(&format!("GET {path}")) + "\r\n"
}

pub fn post(action: &str, body: &str) -> String {
    post_to(SOAP, &format!("Content-Type: text/xml; charset=utf-8\r\nSOAPAction: \"{action}\""), body)
}

pub fn post_to(path: &str, headers: &str, body: &str) -> String {
    format!("{}{headers}\r\nContent-Length: {}\r\n\r\n{body}", head(&format!("POST {path}")), body.len())
}

pub fn once(address: SocketAddr, request: &str) -> String {
    let reply = Cell::new(String::new());
    send_all(address, 1, &[request], |body| reply.set(String::from_utf8_lossy(body).into_owned()));
    reply.take()
}

/// Sends each request once, over connections that each wait for one reply before the next request.
pub fn send_all(address: SocketAddr, connections: usize, requests: &[impl AsRef<str>], check: impl Fn(&[u8])) {
    send_over(async || connect(address).await, connections, requests, check);
}

pub async fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

pub fn send_over<S: AsyncReadExt + AsyncWriteExt + Unpin>(
    connect: impl AsyncFn() -> S,
    connections: usize,
    requests: &[impl AsRef<str>],
    check: impl Fn(&[u8]),
) {
    let next = Cell::new(0);
    let connection = async || {
        let (mut stream, mut reply) = (connect().await, Vec::with_capacity(8_192));
        while let Some(request) = requests.get(next.replace(next.get() + 1)) {
            stream.write_all(request.as_ref().as_bytes()).await.unwrap();
            stream.flush().await.unwrap();
            reply.clear();
            while !is_whole(&reply) {
                assert!(stream.read_buf(&mut reply).await.unwrap() > 0, "the gateway hung up");
            }
            check(&reply);
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    runtime.block_on((0..connections).map(|_| connection()).collect::<FuturesUnordered<_>>().count());
}

fn is_whole(reply: &[u8]) -> bool {
    let Some(head_length) = find(reply, b"\r\n\r\n") else { return false };
    let head = std::str::from_utf8(&reply[..head_length]).unwrap();
    match head.lines().find_map(|line| line.strip_prefix("content-length: ").or(line.strip_prefix("Content-Length: ")))
    {
        Some(length) => reply.len() >= head_length + 4 + length.parse::<usize>().unwrap(),
        None => reply.ends_with(b"\r\n0\r\n\r\n"),
    }
}

pub fn expect(part: &'static str) -> impl Fn(&[u8]) {
    move |reply| {
        assert!(find(reply, part.as_bytes()).is_some(), "no {part} in {:.2000}", String::from_utf8_lossy(reply))
    }
}
