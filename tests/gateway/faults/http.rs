//! A client that moves to another node when one fails it. It is by hand, so that it costs less than the nodes do.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use crate::support::{ADMIN, base64};

const PATIENCE: Duration = Duration::from_millis(1_500);
/// Or all clients would end up on the node that has failed least.
const REQUESTS_TO_ONE_NODE: usize = 500;

pub struct Client {
    addresses: Arc<RwLock<Vec<String>>>,
    node: usize,
    headers: String,
    connection: Option<BufReader<TcpStream>>,
    requests: usize,
}

impl Client {
    pub fn new(addresses: &Arc<RwLock<Vec<String>>>, node: usize) -> Self {
        let password = base64(format!("{}:{}", ADMIN.0, ADMIN.1).as_bytes());
        let headers = format!("Host: localhost\r\nAuthorization: Basic {password}\r\n");
        Self { addresses: addresses.clone(), node, headers, connection: None, requests: 0 }
    }

    /// The body of the answer. `None` if there is none, or the node says that it cannot answer now.
    pub fn call(&mut self, target: &str, body: &str) -> Option<String> {
        let answer = self.exchange(target, body).ok().flatten();
        self.requests += 1;
        if answer.is_none() || self.requests.is_multiple_of(REQUESTS_TO_ONE_NODE) {
            (self.connection, self.node) = (None, self.node + 1);
        }
        answer
    }

    fn exchange(&mut self, target: &str, body: &str) -> io::Result<Option<String>> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let request = format!("{target} HTTP/1.1\r\n{}Content-Length: {}\r\n\r\n{body}", self.headers, body.len());
        connection.get_mut().write_all(request.as_bytes())?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if connection.read_line(&mut head)? == 0 {
                return Ok(None);
            }
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut answer = vec![0; length.expect("a reply has a length")];
        connection.read_exact(&mut answer)?;
        self.connection = Some(connection);
        Ok((!head.starts_with("HTTP/1.1 5")).then(|| String::from_utf8(answer).unwrap()))
    }

    fn connect(&self) -> io::Result<BufReader<TcpStream>> {
        let address = self.addresses.read().iter().cycle().nth(self.node).cloned().unwrap();
        let stream = TcpStream::connect_timeout(&address.parse().unwrap(), PATIENCE)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(BufReader::new(stream))
    }
}

/// Many times as fast as `str::contains` without optimisation.
pub fn has(text: impl AsRef<[u8]>, part: &str) -> bool {
    memchr::memmem::find(text.as_ref(), part.as_bytes()).is_some()
}
