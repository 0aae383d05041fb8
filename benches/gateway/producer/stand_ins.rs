//! A Message Router with one topic, consumers that count, and an ICS that agrees to everything.
//!
//! They share two cores with what is measured, so they do as little as HTTP allows.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use memchr::memmem::find;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

const AGREED: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
const UNKNOWN: &[u8] = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n";

pub struct StandIns {
    pub address: SocketAddr,
    state: Arc<State>,
    _runtime: Runtime,
}

struct State {
    reply: Vec<u8>,
    polls_to_answer: Semaphore,
    consumed_bytes: AtomicUsize,
}

impl StandIns {
    /// `reply` is the answer to every poll.
    pub fn start(reply: &str) -> Self {
        let reply = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{reply}", reply.len()).into_bytes();
        let state = Arc::new(State { reply, polls_to_answer: Semaphore::new(0), consumed_bytes: 0.into() });
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, shared) = (listener.local_addr().unwrap(), state.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, shared.clone()));
            }
        });
        Self { address, state, _runtime: runtime }
    }

    /// Answers so many polls, and returns the seconds until the consumers have been sent so many bytes.
    pub fn relay(&self, polls: usize, bytes: usize) -> f64 {
        let started = Instant::now();
        self.state.polls_to_answer.add_permits(polls);
        while self.state.consumed_bytes.load(Relaxed) < bytes {
            assert!(started.elapsed() < Duration::from_secs(60), "messages are missing");
            std::thread::sleep(Duration::from_millis(2));
        }
        assert_eq!(self.state.consumed_bytes.swap(0, Relaxed), bytes);
        started.elapsed().as_secs_f64()
    }
}

async fn serve(mut stream: TcpStream, state: Arc<State>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut buffer = vec![0; 128 << 10];
    loop {
        let mut filled = 0;
        let head_length = loop {
            filled += stream.read(&mut buffer[filled..]).await.ok().filter(|read| *read > 0)?;
            if let Some(end) = find(&buffer[..filled], b"\r\n\r\n") {
                break end + 4;
            }
        };
        let head = String::from_utf8_lossy(&buffer[..head_length]).to_ascii_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0);
        while filled < head_length + length {
            filled += stream.read(&mut buffer).await.ok().filter(|read| *read > 0)?;
        }
        let answer = match head.split_once(' ')? {
            ("get", path) if path.starts_with("/events") => {
                state.polls_to_answer.acquire().await.ok()?.forget();
                &state.reply
            }
            ("get", _) => UNKNOWN,
            ("post", path) if path.starts_with("/hanging") => std::future::pending().await,
            ("post", _) => {
                state.consumed_bytes.fetch_add(length, Relaxed);
                AGREED
            }
            _ => AGREED,
        };
        stream.write_all(answer).await.ok()?;
    }
}
