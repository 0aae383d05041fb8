//! Nodes on one home, each with its own link to one Postgres, and an SFTP server behind another link.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use eaglegate::platform::database::PrivatePostgres;
use nix::sys::signal::{SigHandler, Signal, kill, signal};
use parking_lot::RwLock;
use serde_json::json;

use super::link::Link;
use crate::support::partners::Partner;
use crate::support::*;

pub const LEASE: Duration = Duration::from_secs(2);

/// The streams that run the tasks. No fault may use up their attempts, so every task must succeed.
const STREAMS: [&str; 6] = [
    "eagle_ml-2-0_default_cm_execwkfl",
    "eagle_ml-2-0_default_out_q",
    "eaglegate_deliver",
    "eaglegate_notify",
    "eaglegate_workflow",
    "eaglegate_expect",
];

pub struct Cluster {
    pub nodes: Vec<Gateway>,
    /// Of the nodes, as they are now.
    pub addresses: Arc<RwLock<Vec<String>>>,
    pub database_links: Vec<Link>,
    pub sink_link: Link,
    pub sshd: Partner,
    primary: Postgres,
    pub home: Home,
}

/// It comes back by itself whenever it ends. The link `postgres` in the home leads to the primary's folder.
pub struct Postgres {
    folder: PathBuf,
    _server: PrivatePostgres,
}

impl Postgres {
    fn new_folder(home: &Home) -> PathBuf {
        tempfile::tempdir_in(home.path("")).unwrap().keep()
    }

    fn start(folder: PathBuf) -> Self {
        let server = tokio::runtime::Runtime::new().unwrap().block_on(PrivatePostgres::start(folder.clone()));
        Self { folder, _server: server.unwrap() }
    }

    fn take_address(&self, home: &Home) {
        symlink(&self.folder, home.path("postgres.new")).unwrap();
        fs::rename(home.path("postgres.new"), home.path("postgres")).unwrap();
    }
}

/// A commit that is held up at a step.
pub struct Caught {
    pub node: usize,
    pub backend: String,
    _gate: Session,
}

impl Cluster {
    pub fn start(size: usize) -> Self {
        // SAFETY: no handler is installed. The nodes inherit this, so a write past their limit fails as on a full disk.
        unsafe { signal(Signal::SIGXFSZ, SigHandler::SigIgn) }.unwrap();
        let settings =
            format!("lease = '{LEASE:?}'\nstop_grace = '300ms'\narchive_grace = '1h'\nreuse_archive_names = true");
        let home = STREAMS.iter().fold(Home::new().with("eaglegate.toml", settings), |home, name| {
            home.with(&format!("streams/{name}.toml"), "attempts = 1000\nlongest_retry_delay = '300ms'")
        });
        let primary = Postgres::start(Postgres::new_folder(&home));
        primary.take_address(&home);
        // A role for each node tells its connections from the others'.
        home.sql(
            "CREATE ROLE gateway IN ROLE pg_signal_backend, pg_read_all_stats; GRANT ALL ON SCHEMA public TO gateway",
        );
        let database_link = |node| {
            home.sql(&format!(
                "CREATE ROLE node{node} LOGIN IN ROLE gateway; ALTER ROLE node{node} SET role = gateway"
            ));
            let socket = home.path("postgres/.s.PGSQL.5432");
            Link::to(move || UnixStream::connect(&socket))
        };
        let (database_links, sshd) = ((0..size).map(database_link).collect(), Partner::sshd());
        let address = sshd.address();
        let sink_link = Link::to(move || TcpStream::connect(&address).inspect(|stream| _ = stream.set_nodelay(true)));
        let (nodes, addresses) = (Vec::new(), Arc::default());
        let mut cluster = Self { nodes, addresses, database_links, sink_link, sshd, primary, home };
        cluster.configure_partner();
        super::workflows::define(&cluster.home);
        (0..size).for_each(|node| cluster.start_node(node));
        cluster.home.sql(&format!("SET ROLE gateway; {}", include_str!("steps.sql")));
        cluster
    }

    /// The profile `partner` delivers to its folder `out`, and a stream polls its folder `in`.
    fn configure_partner(&self) {
        let (home, port) = (&self.home, self.sink_link.port);
        ["in", "out"].iter().for_each(|name| fs::create_dir(self.sshd.path("files").join(name)).unwrap());
        let folder = |name: &str| with_cfg(&home.sftp_sink(&self.sshd), json!({"port": port, "location": name}));
        home.must(&["trust", &format!("127.0.0.1:{port}"), "--fingerprint", &self.sshd.fingerprint("host_ed25519")]);
        home.profile("partner", &[folder("out")]);
        let stream = json!({"handler": "receive", "role": "load", "poll_interval": "300ms", "endpoint": folder("in")});
        home.clone().with("streams/partner.toml", toml::to_string(&stream).unwrap());
        super::collecting::define_streams(home, &self.sshd.path("files"), folder);
    }

    fn start_node(&mut self, node: usize) {
        let url = format!("postgres://node{node}@127.0.0.1:{}/postgres", self.database_links[node].port);
        let variables = [("DATABASE_URL", url.as_str()), ("EAGLEGATE_LOG", "warn,eaglegate::app=info")];
        self.nodes.insert(node, self.home.start_with(&variables));
        *self.addresses.write() = self.nodes.iter().map(|node| node.url.replace("http://", "")).collect();
    }

    pub fn restart(&mut self, node: usize, signal: Signal) {
        let ended_well = self.nodes.remove(node).end_with(signal);
        assert!(ended_well || signal == Signal::SIGKILL);
        self.start_node(node);
    }

    /// From its return on, every commit is on the standby before it is acknowledged.
    pub fn start_standby(&self) -> Postgres {
        let (folder, socket) = (Postgres::new_folder(&self.home), self.primary.folder.join(".s.PGSQL.5432"));
        let port = Link::to(move || UnixStream::connect(&socket)).port.to_string();
        let mut backup = Command::new("pg_basebackup");
        backup.args([
            "-h127.0.0.1",
            "-p",
            &port,
            "-Ueaglegate",
            "--checkpoint=fast",
            "--no-sync",
            "--write-recovery-conf",
        ]);
        assert!(backup.arg("-D").arg(folder.join("data")).status().unwrap().success());
        let owner = fs::metadata(&self.primary.folder).unwrap().uid().to_string();
        assert!(Command::new("chown").args(["-R", &owner]).arg(&folder).status().unwrap().success());
        let standby = Postgres::start(folder);
        self.home.configure_postgres("synchronous_standby_names", "*");
        self.home.await_sql("SELECT sync_state FROM pg_stat_replication", "sync");
        // This commit waits until the standby has all that came before.
        self.home.sql("CREATE TABLE caught_up (); DROP TABLE caught_up");
        standby
    }

    /// The primary dies, and the nodes' address leads to the standby.
    pub fn switch_to(&mut self, standby: Postgres) {
        let server = self.home.postmaster().unwrap();
        standby.take_address(&self.home);
        kill(server, Signal::SIGQUIT).unwrap();
        let folder = std::mem::replace(&mut self.primary, standby).folder;
        fs::remove_dir_all(folder).unwrap();
    }

    pub fn promote(&self) {
        assert_eq!(self.home.sql("SELECT pg_promote()"), "t");
    }

    /// Waits for a commit to reach a step of `steps.sql`. It goes on when the result is dropped.
    pub fn catch(&self, step: &str, cause: impl FnOnce()) -> Caught {
        let _gate = self.home.hold(&format!("SELECT pg_advisory_xact_lock(0, hashtext('{step}'))"));
        cause();
        let waiting = "SELECT substr(usename, 5), pid FROM pg_locks JOIN pg_stat_activity USING (pid)
                       WHERE locktype = 'advisory' AND objsubid = 2 AND mode = 'ShareLock' AND NOT granted LIMIT 1";
        let (node, backend) = eventually(step, || {
            self.home.sql(waiting).split_once('|').map(|(node, backend)| (node.parse().unwrap(), backend.into()))
        });
        Caught { node, backend, _gate }
    }

    /// Waits until all tasks that exist now have ended.
    pub fn await_tasks_so_far(&self) {
        let newest = self.home.sql("SELECT max(id) FROM tasks");
        self.home.await_sql(
            &format!("SELECT correlation_id, state, error FROM open_tasks WHERE id <= {newest} LIMIT 5"),
            "",
        );
    }
}
