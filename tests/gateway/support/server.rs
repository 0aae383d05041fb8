use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use tempfile::TempDir;

use super::{Answer, cluster, eventually};

pub const ADMIN: (&str, &str) = ("admin", "correct horse");

#[derive(Clone)]
pub struct Home(Arc<TempDir>);

impl Home {
    pub fn new() -> Self {
        Self(Arc::new(TempDir::new().unwrap()))
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn center(&self, relative: &str) -> PathBuf {
        self.path("data/msgcenter").join(relative)
    }

    pub fn with(self, relative: &str, content: impl AsRef<[u8]>) -> Self {
        write(&self.path(relative), content);
        self
    }

    /// Writes a file under `data/msgcenter`.
    pub fn put(&self, relative: &str, content: impl AsRef<[u8]>) {
        write(&self.center(relative), content);
    }

    /// The visible files in a folder under `data/msgcenter`.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let files =
            fs::read_dir(self.center(folder)).into_iter().flatten().flatten().filter(|each| !each.path().is_dir());
        let mut names: Vec<_> = files.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        names
    }

    #[track_caller]
    pub fn await_file(&self, relative: &str) -> String {
        let read = || fs::read(self.center(relative)).ok().filter(|content| !content.is_empty());
        String::from_utf8_lossy(&eventually(relative, read)).into_owned()
    }

    #[track_caller]
    pub fn reply(&self, name: &str) -> Answer {
        Answer::of_file(self.await_file(&format!("cmw/reply/{name}.xml")))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        // The long run of faults takes the release build.
        let program = std::env::var_os("PROGRAM_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_eaglegate").into());
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::vars().filter(|(name, _)| name == "PATH"));
        command.env("EAGLEGATE_HOME", self.0.path()).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> (bool, String) {
        self.run_with_input(arguments, "")
    }

    /// Runs a command as this user.
    pub fn run_as(&self, user: (&str, &str), arguments: &[&str]) -> (bool, String) {
        let output =
            self.command(arguments).args(["--user", user.0]).env("EAGLEGATE_PASSWORD", user.1).output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// Whether the command succeeded, and all that it printed.
    pub fn run_with_input(&self, arguments: &[&str], input: &str) -> (bool, String) {
        let mut command = self.command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        (status.success(), String::from_utf8([stdout, stderr].concat()).unwrap())
    }

    /// The process of its Postgres, if that runs.
    pub fn postmaster(&self) -> Option<Pid> {
        let file = fs::read_to_string(self.path("postgres/data/postmaster.pid")).ok()?;
        Some(Pid::from_raw(file.lines().next()?.parse().ok()?))
    }

    pub fn psql(&self) -> Command {
        let mut psql = Command::new("psql");
        psql.args(["-XAtq", "-p5432", "-Ueaglegate", "-dpostgres", "-vON_ERROR_STOP=1", "-h"])
            .arg(self.path("postgres"));
        psql.env("PGCLIENTENCODING", "UTF8");
        psql
    }

    #[track_caller]
    pub fn sql(&self, query: &str) -> String {
        let output = self.psql().arg("-c").arg(query).output().expect("psql is installed");
        assert!(output.status.success(), "{query}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    #[track_caller]
    pub fn await_sql(&self, query: &str, expected: &str) {
        eventually(&format!("{query} to give {expected}"), || (self.sql(query) == expected).then_some(()));
    }

    #[track_caller]
    pub fn configure_postgres(&self, setting: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {setting} = '{value}'"));
        self.sql("SELECT pg_reload_conf()");
        self.await_sql(&format!("SHOW {setting}"), value);
    }

    /// The live records of a feed, one a line.
    pub fn records(&self, feed: &str) -> String {
        self.sql(&format!("SELECT body FROM records WHERE feed = '{feed}' AND NOT deleted ORDER BY key, seq"))
    }

    pub fn keys(&self, feed: &str) -> String {
        self.sql(&format!(
            "SELECT string_agg(key, ' ' ORDER BY key, seq) FROM records WHERE feed = '{feed}' AND NOT deleted"
        ))
    }

    /// Holds up all loads until the result is dropped.
    pub fn block_lane(&self) -> Session {
        self.hold("SELECT pg_advisory_xact_lock('tasks'::regclass::oid::bigint)")
    }

    /// Runs a statement in a transaction that stays open until the result is dropped.
    pub fn hold(&self, statement: &str) -> Session {
        let mut psql = self.psql().stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        writeln!(psql.stdin.as_ref().unwrap(), "BEGIN; {statement}; SET application_name = 'holding';").unwrap();
        self.await_sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'holding'", "1");
        assert!(psql.try_wait().unwrap().is_none());
        Session(psql)
    }

    pub fn start(&self) -> Gateway {
        self.start_with(&[])
    }

    pub fn start_with(&self, variables: &[(&str, &str)]) -> Gateway {
        if !self.path("postgres").exists() && variables.iter().all(|(name, _)| *name != "DATABASE_URL") {
            cluster::unpack(self.0.path());
        }
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = self.command(&["serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]);
        command.env("EAGLEGATE_ADMIN_PASSWORD", ADMIN.1).envs(variables.iter().copied());
        let process = command.stderr(File::options().append(true).open(log.path()).unwrap()).spawn().unwrap();
        let http = Client::builder().no_proxy().tls_certs_only([]).timeout(None).build().unwrap();
        let mut gateway =
            Gateway { home: self.clone(), process, log, http, url: String::new(), admin_url: String::new() };
        let line = eventually("the gateway to serve", || {
            assert!(gateway.process.try_wait().unwrap().is_none(), "the gateway ended");
            gateway
                .log()
                .split_inclusive('\n')
                .find(|line| line.contains(" serving ") && line.ends_with('\n'))
                .map(str::to_owned)
        });
        let mut quoted = line.split('"').skip(1).step_by(2).map(str::to_owned);
        (gateway.url, gateway.admin_url) = (quoted.next().unwrap(), quoted.next().unwrap());
        gateway
    }
}

pub struct Session(Child);

impl Session {
    pub fn commit(self) {
        writeln!(self.0.stdin.as_ref().unwrap(), "COMMIT;").unwrap();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        _ = self.0.wait();
    }
}

fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub struct Gateway {
    pub home: Home,
    pub url: String,
    pub admin_url: String,
    process: Child,
    log: tempfile::NamedTempFile,
    http: Client,
}

impl Gateway {
    pub fn start() -> Self {
        Home::new().start()
    }

    pub fn with_settings(settings: &str) -> Self {
        Home::new().with("eaglegate.toml", settings).start()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, part: &str) {
        eventually(&format!("{part:?} in the log"), || self.log().contains(part).then_some(()));
    }

    /// For a test that has caused a panic on purpose.
    pub fn clear_log(&self) {
        self.log.as_file().set_len(0).unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Whether it ended well.
    pub fn end_with(mut self, signal: Signal) -> bool {
        self.signal(signal);
        self.process.wait().unwrap().success()
    }

    pub fn add_user(&self, name: &'static str, role: &str) -> (&'static str, &'static str) {
        let (added, output) =
            self.home.run_with_input(&["user", "add", name, "--role", role, "--password-stdin"], "sésame\n");
        assert!(added, "{output}");
        (name, "sésame")
    }

    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub fn on_admin_listener(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.admin_url))
    }

    pub fn request(&self, user: (&str, &str), method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).basic_auth(user.0, Some(user.1))
    }

    pub fn soap_as(&self, user: (&str, &str), body: impl Into<Vec<u8>>) -> RequestBuilder {
        self.request(user, Method::POST, "/EagleMLWebService20").body(body.into())
    }

    pub fn soap(&self, body: impl Into<Vec<u8>>) -> RequestBuilder {
        self.soap_as(ADMIN, body)
    }

    #[track_caller]
    pub fn send(&self, body: impl Into<Vec<u8>>) -> Answer {
        Answer::of(self.soap(body))
    }

    /// A synchronous call.
    #[track_caller]
    pub fn run(&self, body: impl Into<Vec<u8>>) -> Answer {
        Answer::of(self.soap(body).header("SOAPAction", "RunTaskRequestSync"))
    }

    /// Sends transactions as a data message, which must succeed.
    #[track_caller]
    pub fn load(&self, transactions: &str) -> Answer {
        self.run(super::data(transactions)).expect("SUCCESS")
    }

    #[track_caller]
    pub fn load_archive(&self, archive: &[u8]) -> Answer {
        self.run(super::inline_load("A_{GUID}", "archive.zip", archive, &[]))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        Answer::of(self.request(ADMIN, Method::GET, path))
    }

    #[track_caller]
    pub fn await_task(&self, id: &str) -> Answer {
        self.get(&format!("/eagle/v2/tasks/{id}?wait=60"))
    }

    /// Runs `ActionType=EXTRACT`, and returns the result, which is empty for NO_DATA.
    #[track_caller]
    pub fn extract(&self, feed_type: &str, more: &[(&str, &str)]) -> String {
        let answer = self.run(super::extract("X_{GUID}", feed_type, more));
        String::from_utf8(self.result(&answer)).unwrap()
    }

    /// Runs a generic extract, and returns the zip, which is empty for NO_DATA.
    #[track_caller]
    pub fn extract_all(&self, more: &[(&str, &str)]) -> Vec<u8> {
        self.result(
            &self.run(super::rtr("X_{GUID}", &[&[("WorkflowName", "eagle_wrf_generic_extract")], more].concat())),
        )
    }

    #[track_caller]
    pub fn result(&self, status: &Answer) -> Vec<u8> {
        if status.text("status") == "NO_DATA" {
            return Vec::new();
        }
        assert_eq!(status.text("status"), "SUCCESS", "{}", status.body);
        let request =
            self.request(ADMIN, Method::GET, &format!("/eagle/v2/tasks/{}/result", status.text("correlationId")));
        request.send().unwrap().error_for_status().unwrap().bytes().unwrap().into()
    }

    #[track_caller]
    pub fn retry(&self, id: &str) -> Answer {
        assert_eq!(Answer::of(self.request(ADMIN, Method::POST, &format!("/eagle/v2/tasks/{id}/retry"))).code, 200);
        self.await_task(id)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            self.signal(Signal::SIGCONT);
            self.signal(Signal::SIGTERM);
            _ = self.process.wait();
        }
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("The gateway's log ends:\n{}", &log[log.floor_char_boundary(log.len().saturating_sub(4_000))..]);
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
