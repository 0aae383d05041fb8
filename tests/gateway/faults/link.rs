//! A relay on loopback that can be made to fail like a network.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;

use nix::sys::socket::{Shutdown, shutdown};
use parking_lot::{Mutex, RwLock};

use crate::support::eventually;

/// What befalls the first connection that carries bytes of some kind.
#[derive(Clone, Copy)]
pub enum Trap {
    /// Half of the bytes pass, and then it breaks.
    Cut(fn(&[u8]) -> bool),
    /// Nothing passes any more, and neither side is told.
    Silence(fn(&[u8]) -> bool),
}

pub struct Link {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    connections: Mutex<Vec<Weak<Connection>>>,
    trap: Mutex<Option<Trap>>,
    flow: RwLock<()>,
}

struct Connection {
    ends: [File; 2],
    is_silent: AtomicBool,
}

impl Link {
    pub fn to<S: Into<OwnedFd>>(connect: impl Fn() -> io::Result<S> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = link.shared.clone();
        thread::spawn(move || {
            for (near, far) in listener.incoming().filter_map(|near| near.ok().zip(connect().ok())) {
                _ = near.set_nodelay(true);
                let ends = [near.into(), far.into()].map(|end: OwnedFd| File::from(end));
                let connection = Arc::new(Connection { ends, is_silent: false.into() });
                shared.connections.lock().push(Arc::downgrade(&connection));
                for from in 0..2 {
                    let (shared, connection) = (shared.clone(), connection.clone());
                    thread::spawn(move || shared.relay(&connection, from));
                }
            }
        });
        link
    }

    pub fn cut(&self) {
        self.shared.connections.lock().drain(..).filter_map(|each| each.upgrade()).for_each(|each| each.cut());
    }

    /// Nothing passes on the connections that exist now. New ones work.
    pub fn silence(&self) {
        let connections = self.shared.connections.lock();
        connections.iter().filter_map(Weak::upgrade).for_each(|each| each.is_silent.store(true, Ordering::Relaxed));
    }

    /// Holds all bytes back until the result is dropped.
    pub fn stall(&self) -> impl Drop {
        self.shared.flow.write()
    }

    fn set(&self, trap: Option<Trap>) {
        *self.shared.trap.lock() = trap;
    }

    /// Sets a trap on each of the links, and waits until one of them has sprung.
    pub fn spring(links: &[Self], trap: Trap, cause: impl FnOnce()) {
        links.iter().for_each(|link| link.set(Some(trap)));
        cause();
        eventually("a trap to spring", || links.iter().find(|link| link.shared.trap.lock().is_none()));
        links.iter().for_each(|link| link.set(None));
    }
}

impl Shared {
    fn relay(&self, connection: &Connection, from: usize) {
        let (mut source, mut target) = (&connection.ends[from], &connection.ends[1 - from]);
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = source.read(&mut buffer) {
            let bytes = &buffer[..length];
            drop(self.flow.read());
            if connection.is_silent.load(Ordering::Relaxed) {
                continue;
            }
            let sprung = self.trap.lock().take_if(|(Trap::Cut(is_it) | Trap::Silence(is_it))| is_it(bytes));
            match sprung {
                Some(Trap::Cut(_)) => {
                    _ = target.write_all(&bytes[..length / 2]);
                    break;
                }
                Some(Trap::Silence(_)) => connection.is_silent.store(true, Ordering::Relaxed),
                None if target.write_all(bytes).is_ok() => {}
                None => break,
            }
        }
        // A silent connection hides the server's hanging up. The client's does pass, in place of TCP's keepalives.
        if from == 0 || !connection.is_silent.load(Ordering::Relaxed) {
            connection.cut();
        }
    }
}

impl Connection {
    fn cut(&self) {
        self.ends.iter().for_each(|end| _ = shutdown(end.as_raw_fd(), Shutdown::Both));
    }
}
