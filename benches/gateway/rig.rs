//! A gateway with default settings in a fresh home. Peers use its Postgres too.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use eaglegate::app::local::Address;
use eaglegate::platform::home::Home;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{data, http, time};

pub const PASSWORD: &str = "benchmark";

pub struct Rig {
    pub address: SocketAddr,
    /// Without TLS, whatever the other has.
    admin_address: SocketAddr,
    process: Child,
    socket_folder: File,
    home: TempDir,
}

impl Rig {
    pub fn start() -> Self {
        Self::with_files(&[])
    }

    /// `files` are paths in the home, and their content.
    pub fn with_files(files: &[(&str, String)]) -> Self {
        // The system's temporary folder may be held in memory, where a sync costs nothing.
        let home = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        for (path, content) in files {
            fs::create_dir_all(home.path().join(path).parent().unwrap()).unwrap();
            fs::write(home.path().join(path), content).unwrap();
        }
        let process = Command::new(env!("CARGO_BIN_EXE_eaglegate"))
            .args(["serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--home"])
            .arg(home.path())
            .env_remove("DATABASE_URL")
            .env_remove("RUST_BACKTRACE")
            .env("EAGLEGATE_ADMIN_PASSWORD", PASSWORD)
            .stderr(File::create(home.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let found = (0..3_000).find_map(|_| {
            std::thread::sleep(Duration::from_millis(20));
            Address::find(&Home::at(Some(home.path().into())).unwrap())
        });
        let found = found.expect("the gateway starts");
        let [address, admin_address] =
            [found.url, found.admin_url].map(|url| url.rsplit('/').next().unwrap().parse().unwrap());
        let rig = Self {
            address,
            admin_address,
            process,
            socket_folder: File::open(home.path().join("postgres")).unwrap(),
            home,
        };
        assert_eq!(rig.sql("SELECT current_setting('fsync') || current_setting('synchronous_commit')"), "onon");
        rig
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.home.path().join(relative)
    }

    pub fn command(&self, arguments: &[&str]) {
        let output = Command::new(env!("CARGO_BIN_EXE_eaglegate"))
            .args(arguments)
            .arg("--home")
            .arg(self.home.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Points a Postgres client at the gateway's database.
    pub fn connect<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        // A socket's path must be short, wherever the checkout is.
        let socket =
            format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(&self.socket_folder));
        command.envs([
            ("PGHOST", socket.as_str()),
            ("PGPORT", "5432"),
            ("PGUSER", "eaglegate"),
            ("PGDATABASE", "postgres"),
        ])
    }

    /// Runs a Postgres client, and returns what it printed.
    pub fn client(&self, command: &mut Command) -> String {
        let output = self.connect(command).output().unwrap();
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub fn sql(&self, query: &str) -> String {
        self.client(Command::new("psql").args(["-XAtq", "-vON_ERROR_STOP=1", "-c", query]))
    }

    /// Keeps one measurement from paying for the writes of the one before.
    pub fn settle(&self) {
        self.sql("VACUUM ANALYZE");
        self.sql("CHECKPOINT");
    }

    /// The most memory that the gateway has held, in MB.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1_024 / 1_000_000
    }

    /// The processor time that the gateway and its Postgres have used, with their processes that have ended.
    pub fn processor_seconds(&self) -> f64 {
        let read = |path: String| fs::read_to_string(path).unwrap_or_default();
        // These four fields count hundredths of a second.
        let used = |process: &str| -> u64 {
            let status = read(format!("/proc/{process}/stat"));
            status.rsplit(") ").next().unwrap().split(' ').skip(11).take(4).flat_map(str::parse::<u64>).sum()
        };
        let server = fs::read_to_string(self.path("postgres/data/postmaster.pid")).unwrap();
        let server = server.lines().next().unwrap();
        let (gateway, backends) =
            (self.process.id().to_string(), read(format!("/proc/{server}/task/{server}/children")));
        [&gateway, server].into_iter().chain(backends.split_whitespace()).map(used).sum::<u64>() as f64 / 100.0
    }

    /// A synchronous call, which must succeed. Returns the TSR.
    pub fn run(&self, message: &str) -> String {
        let reply = self.call(message);
        assert!(reply.contains("severityCode>0<"), "{reply:.2000}");
        reply
    }

    fn call(&self, message: &str) -> String {
        let reply = http::once(self.admin_address, &http::post("RunTaskRequestSync", message));
        let id = reply.split("</m:correlationId>").next().unwrap().rsplit('>').next().unwrap();
        let poll = || http::once(self.admin_address, &http::get(&format!("/eagle/v2/tasks/{id}?wait=3600")));
        if reply.contains(">IN_PROGRESS<") { poll() } else { reply }
    }

    /// A load of a security and an entity waits for all that write those or refer to them.
    pub fn await_loads(&self) {
        let unknown_security = data::security(u64::MAX - 1, 0).replace(">ADD<", ">DELETE<");
        self.run(&data::small_load("END_{GUID}", data::entity(0) + &unknown_security));
    }

    pub fn count(&self, feed: &str) -> u64 {
        self.sql(&format!("SELECT count(*) FROM records WHERE feed = '{feed}'")).parse().unwrap()
    }

    /// Stages a copy of an archive and loads it. Returns the seconds from the request to the TSR.
    pub fn load(&self, archive: &Path) -> f64 {
        self.load_to(archive, "SUCCESS")
    }

    pub fn load_to(&self, archive: &Path, status: &str) -> f64 {
        let name = format!("{}.zip", rand::random::<u64>());
        fs::copy(archive, self.path("data/msgcenter/cmw/in").join(&name)).unwrap();
        time(|| {
            let reply = self.call(&data::load_request("LOAD_{GUID}", &[("WorkflowData", &name)]));
            assert!(reply.contains(&format!("status>{status}<")), "{reply:.2000}");
        })
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.process.id() as i32), Signal::SIGTERM).unwrap();
        self.process.wait().unwrap();
    }
}
