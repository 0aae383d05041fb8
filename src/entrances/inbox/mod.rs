//! The folder entrance. A file goes through three steps, and a crash between any two of them is harmless:
//!
//! 1. When its content shows that it is whole, it is [claimed](claim) under a token.
//! 2. It is [offered](offer) to the gateway, which commits that token with the task.
//! 3. It is put away in `processed/` or `failed/`.
//!
//! A message on a stream's [endpoint](remote) is copied here for the last two.

mod claim;
mod offer;
mod remote;
mod scan;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use notify::RecursiveMode;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

pub(crate) use claim::create_folders;

use crate::gateway::{Denied, Gateway};
use crate::platform::arrivals::WriteWatcher;
use crate::platform::supervisor::supervise;
use crate::platform::users::User;
use crate::workflows::streams::Stream;
use scan::Scanner;

/// The folder is scanned this often, because network shares send no events. An event only brings the next scan forward.
const POLL: Duration = Duration::from_millis(500);
/// The shortest pause between scans. A file that is being written sends events all the time.
const EVENT_PAUSE: Duration = Duration::from_millis(10);

pub struct Inbox {
    gateway: Arc<Gateway>,
    stream: String,
    sender: User,
    folder: PathBuf,
    /// Is cancelled when the node stops or the stream changes. After a change, the inbox still takes in the files that
    /// it has claimed, because nobody may read this folder again.
    closing: CancellationToken,
}

impl Inbox {
    /// Returns the stream's inbox if it has a folder, and creates that folder if it is missing.
    pub fn open(gateway: &Arc<Gateway>, stream: &Stream, closing: CancellationToken) -> std::io::Result<Option<Self>> {
        let Some(folder) = stream.folder(&gateway.context.home) else { return Ok(None) };
        create_folders(&folder)?;
        let sender = User { name: format!("folder:{}", stream.name), role: stream.role };
        Ok(Some(Self { gateway: gateway.clone(), stream: stream.name.clone(), sender, folder, closing }))
    }

    /// Runs until the inbox is closed.
    pub async fn run(self) {
        let inbox = Arc::new(self);
        tokio::join!(
            supervise(format!("the folder of {}", inbox.stream), || inbox.clone().read_folder()),
            supervise(format!("the endpoint of {}", inbox.stream), || inbox.clone().read_endpoint()),
        );
    }

    async fn read_folder(self: Arc<Self>) {
        let changed = Arc::new(Notify::new());
        let waker = changed.clone();
        let writers = WriteWatcher::watch(&self.folder, RecursiveMode::NonRecursive, move || waker.notify_one());
        let scanner = Arc::new(parking_lot::Mutex::new(Scanner::new(writers)));
        while !self.closing.is_cancelled() {
            match self.run_once(&scanner).await {
                Ok(0) => {}
                Ok(_) => continue,
                Err(error) => {
                    tracing::warn!(folder = ?self.folder, "files are waiting: {error:#}");
                    self.closing.run_until_cancelled(tokio::time::sleep(4 * POLL)).await;
                }
            }
            tokio::time::sleep(EVENT_PAUSE).await;
            self.closing.run_until_cancelled(tokio::time::timeout(POLL, changed.notified())).await;
        }
    }

    /// Takes in the files that are ready, oldest first, and returns how many.
    async fn run_once(self: &Arc<Self>, scanner: &Arc<parking_lot::Mutex<Scanner>>) -> anyhow::Result<usize> {
        let (inbox, shared) = (self.clone(), scanner.clone());
        let claims =
            spawn_blocking(move || shared.lock().claim_ready(&inbox.folder, &inbox.gateway.context.arrivals)).await??;
        let (mut taken, mut claims) = (0, claims.into_iter().peekable());
        while let Some(first) = claims.next().filter(|_| !self.gateway.stopping.is_cancelled()) {
            let (is_small, mut group) = (first.is_small(), vec![first]);
            group.extend(std::iter::from_fn(|| claims.next_if(|next| is_small && next.is_small())));
            for outcome in self.offer_all(group).await? {
                match outcome {
                    Ok(is_taken) => taken += usize::from(is_taken),
                    // Stop here, so that the later files keep their order until the gateway takes messages again.
                    Err(error) if error.is::<Denied>() => return Err(error),
                    Err(error) => tracing::warn!(folder = ?self.folder, "a file will be tried again: {error:#}"),
                }
            }
        }
        Ok(taken)
    }
}
