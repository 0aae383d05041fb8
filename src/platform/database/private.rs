//! A Postgres of the gateway's own, inside the home, on a unix socket that only the home's owner can reach.

use std::fs::{self, DirBuilder, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use command_fds::{CommandFdExt, FdMapping};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User, geteuid};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection};

/// Postgres reaches its folder through this inherited descriptor. So an unprivileged Postgres needs no access to the
/// folder's parents, and the socket's path stays under the system's 107 bytes wherever the home is.
const FOLDER_FD: i32 = 9;
const FOLDER: &str = "/proc/self/fd/9";
const FAST_SHUTDOWN: Signal = Signal::SIGINT;
const START_TIMEOUT: Duration = Duration::from_secs(300);

/// A handle on the private Postgres. Among the processes that share a home, the one that holds a lock runs the server,
/// and restarts it if it dies.
pub struct PrivatePostgres {
    folder: File,
    supervisor: Option<(Sender<()>, JoinHandle<anyhow::Result<()>>)>,
}

impl PrivatePostgres {
    /// Starts the server, or joins one that runs. Other processes wait here until the result is dropped or
    /// [shared](Self::share), because the server stops when it is dropped.
    pub async fn start(path: PathBuf) -> anyhow::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        let folder = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        let folder = tokio::task::spawn_blocking(move || folder.lock().map(|()| folder)).await??;
        let server = Server::find(path)?;
        let log = server.log_path();
        let ((stop, stopped), has_run) = (mpsc::channel(), server.has_run.clone());
        let mut postgres = Self { folder, supervisor: Some((stop, thread::spawn(move || server.supervise(&stopped)))) };
        let started = Instant::now();
        loop {
            match postgres.connect_options().connect().await {
                Ok(connection) => {
                    has_run.store(true, Ordering::Relaxed);
                    return Ok(connection.close().await.map(|()| postgres)?);
                }
                Err(error) if started.elapsed() > START_TIMEOUT => {
                    bail!("Postgres did not start ({error}); see {}", log.display())
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
            if let Some((_, supervisor)) = postgres.supervisor.take_if(|(_, thread)| thread.is_finished()) {
                supervisor.join().ok().context("the Postgres supervisor panicked")??;
            }
        }
    }

    pub fn share(&self) {
        _ = self.folder.unlock();
    }

    pub fn connect_options(&self) -> PgConnectOptions {
        let socket = format!("/proc/self/fd/{}", self.folder.as_raw_fd());
        let options = PgConnectOptions::new_without_pgpass().ssl_mode(sqlx::postgres::PgSslMode::Disable);
        options.socket(socket).port(5432).username("eaglegate").database("postgres")
    }
}

impl Drop for PrivatePostgres {
    fn drop(&mut self) {
        if let Some((stop, supervisor)) = self.supervisor.take() {
            drop(stop);
            if let Ok(Err(error)) = supervisor.join() {
                tracing::error!("{error:#}");
            }
        }
    }
}

struct Server {
    folder: PathBuf,
    programs: PathBuf,
    /// The user to run as if we are root, because Postgres refuses to run as root.
    user: Option<User>,
    /// Whether the server has ever accepted a connection. Until then, its exit is an error, and it is not restarted.
    has_run: Arc<AtomicBool>,
}

impl Server {
    fn find(folder: PathBuf) -> anyhow::Result<Self> {
        let version = fs::read_to_string(folder.join("data/PG_VERSION")).ok();
        let programs = programs(version.as_deref().map(str::trim))?;
        let mut user = None;
        if geteuid().is_root() {
            let owner = fs::metadata(&folder)?.uid();
            let known = User::from_uid(owner.into())?.filter(|_| owner != 0);
            let found = known.or(User::from_name("postgres")?).or(User::from_name("nobody")?);
            let found = found.context("as root, the private Postgres needs the system user postgres or nobody")?;
            std::os::unix::fs::chown(&folder, Some(found.uid.as_raw()), Some(found.gid.as_raw()))?;
            user = Some(found);
        }
        Ok(Self { folder, programs, user, has_run: Arc::default() })
    }

    /// Runs the server until it is told to stop. This needs a thread of its own, because Linux sends Postgres the
    /// parent-death signal when the thread that spawned it ends.
    fn supervise(&self, stopped: &Receiver<()>) -> anyhow::Result<()> {
        let keeps_running = || stopped.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout);
        let lock = File::create(self.folder.join("supervisor.lock"))?;
        while lock.try_lock().is_err() {
            if !keeps_running() {
                return Ok(());
            }
        }
        self.initialise()?;
        loop {
            // The server of a gateway that was killed may still be shutting down.
            let has_old_server = self.folder.join("data/postmaster.pid").exists();
            let mut server = self.spawn()?;
            while server.try_wait()?.is_none() {
                if !keeps_running() {
                    kill(Pid::from_raw(server.id().cast_signed()), FAST_SHUTDOWN)?;
                    return Ok(server.wait().map(drop)?);
                }
            }
            let may_work = has_old_server || self.has_run.load(Ordering::Relaxed);
            ensure!(may_work, "Postgres did not start; see {}", self.log_path().display());
            tracing::warn!(log = %self.log_path().display(), "the private Postgres is not running; starting it again");
        }
    }

    /// The cluster gets its name only when it is whole, so that an interrupted first start can be repeated.
    fn initialise(&self) -> anyhow::Result<()> {
        let (unfinished, data) = (self.folder.join("data.new"), self.folder.join("data"));
        if data.exists() {
            return Ok(());
        }
        if unfinished.exists() {
            fs::remove_dir_all(&unfinished)?;
        }
        let mut initdb = self.command("initdb")?;
        initdb.args(["--username=eaglegate", "--auth=trust", "--encoding=UTF8", "--locale=C", "-D"]);
        let status = initdb.arg(format!("{FOLDER}/data.new")).status().context("cannot run initdb")?;
        ensure!(status.success(), "initdb failed; see {}", self.log_path().display());
        let settings = unfinished.join("postgresql.conf");
        fs::write(&settings, fs::read_to_string(&settings)? + include_str!("postgresql.conf"))?;
        File::open(settings)?.sync_all()?;
        fs::rename(unfinished, data)?;
        Ok(crate::platform::home::sync_folder(&self.folder)?)
    }

    fn spawn(&self) -> anyhow::Result<Child> {
        let mut postgres = self.command("postgres")?;
        postgres.args(["-D", &format!("{FOLDER}/data"), "-k", FOLDER, "-p", "5432", "-c", "listen_addresses="]);
        postgres.spawn().context("cannot run postgres")
    }

    fn command(&self, program: &str) -> anyhow::Result<Command> {
        let log = File::options().create(true).append(true).open(self.log_path())?;
        let mut command = Command::new(self.programs.join(program));
        // In a process group of its own, Postgres outlasts a Ctrl-C until the gateway has finished with it.
        command.current_dir("/").process_group(0).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        command.fd_mappings(vec![FdMapping { parent_fd: File::open(&self.folder)?.into(), child_fd: FOLDER_FD }])?;
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(FAST_SHUTDOWN)?)) };
        Ok(command)
    }

    fn log_path(&self) -> PathBuf {
        self.folder.join("postgres.log")
    }
}

/// Finds the folder of Postgres's programs. It takes the version that made the data, or the newest if there is no data
/// yet, or else what is on the PATH.
fn programs(version: Option<&str>) -> anyhow::Result<PathBuf> {
    let debian = Path::new("/usr/lib/postgresql");
    let installed = fs::read_dir(debian).into_iter().flatten().flatten();
    let mut versions: Vec<u32> = installed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    versions.retain(|each| version.is_none_or(|version| version == each.to_string()));
    versions.sort_unstable();
    let on_path = std::env::var_os("PATH").unwrap_or_default();
    let folders = versions.iter().rev().map(|version| debian.join(format!("{version}/bin")));
    let mut folders = folders.chain(std::env::split_paths(&on_path));
    folders.find(|folder| folder.join("initdb").exists() && folder.join("postgres").exists()).with_context(|| {
        let package = version.map_or("postgresql".into(), |version| format!("postgresql-{version}"));
        format!("Postgres is not installed. Install it (apt-get install {package}), or set DATABASE_URL")
    })
}
