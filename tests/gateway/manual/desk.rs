//! What a reader of the manual has: a gateway with the demo's records, and a shell in a checkout.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::{Captures, Regex};
use tempfile::TempDir;

use super::page::Page;
use crate::support::partners::free_port;
use crate::support::*;

const END_OF_STEP: &str = "END_OF_STEP";

pub struct Desk {
    gateway: Gateway,
    checkout: TempDir,
    /// What stands for the manual's ports, hosts and folders, so that tests can run side by side.
    stand_ins: HashMap<&'static str, String>,
}

impl Desk {
    pub fn new() -> Self {
        let gateway = Home::new().with("config/admin-password", ADMIN.1).start();
        gateway.run(RECORDS).expect("SUCCESS");
        let [port, admin_port] = [&gateway.url, &gateway.admin_url].map(|url| url.rsplit(':').next().unwrap().into());
        let checkout = TempDir::new().unwrap();
        let scratch = format!("{}/", checkout.path().display());
        let mut stand_ins = HashMap::from([("20421", port), ("20422", admin_port), ("/tmp/", scratch)]);
        let others = ["20431", "20432", "20441", "20442", "8083", "8084"];
        stand_ins.extend(others.map(|port| (port, free_port().to_string())));

        let desk = Self { gateway, checkout, stand_ins };
        for folder in ["tests", "target"] {
            std::os::unix::fs::symlink(std::path::absolute(folder).unwrap(), desk.path(folder)).unwrap();
        }
        for example in super::files("examples".as_ref()) {
            let copy = desk.path(&example);
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            // The copy keeps a script's mode.
            fs::copy(&example, &copy).unwrap();
            fs::write(copy, desk.localised(&fs::read_to_string(example).unwrap())).unwrap();
        }
        desk
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.checkout.path().join(relative)
    }

    pub fn read_as(&mut self, written: &'static str, meant: impl ToString) {
        self.stand_ins.insert(written, meant.to_string());
    }

    /// Runs all of a page's commands in one shell, and looks for the output that it shows.
    pub fn follow(&self, name: &str) {
        let page = Page::read(name);
        let steps = page.steps();
        assert!(!steps.is_empty(), "{name} has no commands");
        let script = steps.iter().flat_map(|step| [step.commands, "echo ", END_OF_STEP, "\n"]).collect::<String>();
        let printed = self.run(&script);
        assert_eq!(printed.matches(END_OF_STEP).count(), steps.len(), "{printed}");
        for (step, printed) in steps.iter().zip(printed.split(END_OF_STEP)) {
            for line in self.localised(step.output).lines() {
                let words: Vec<_> = line.split_whitespace().map(regex::escape).collect();
                let pattern = Regex::new(&words.join(" +").replace('…', ".*")).unwrap();
                assert!(pattern.is_match(printed), "{name} shows\n{line}\nbut the commands printed\n{printed}");
            }
        }
    }

    /// Each command must succeed, unless its comment says that it exits with 1. Returns all that was printed.
    pub fn run(&self, commands: &str) -> String {
        let commands = self.localised(commands).replace("# exits with 1", "&& exit 1 || [ $? = 1 ]");
        let script = format!("trap 'for job in $(jobs -p); do kill $job; done; wait' EXIT\n{commands}");
        let program = Path::new(env!("CARGO_BIN_EXE_eaglegate")).parent().unwrap();
        let log = File::create(self.path("printed")).unwrap();
        let mut shell = Command::new("timeout");
        shell.args(["120", "bash", "-eo", "pipefail", "-c", &script]).current_dir(self.path("")).env_clear();
        shell.env("PATH", format!("{}:{}", program.display(), std::env::var("PATH").unwrap()));
        shell.env("EAGLEGATE_HOME", self.gateway.home.path("")).env("ADMIN", format!("{}:{}", ADMIN.0, ADMIN.1));
        let status = shell.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).status().unwrap();
        let printed = fs::read_to_string(self.path("printed")).unwrap();
        assert!(status.success(), "{commands}\nended with {status}, after printing\n{printed}");
        printed
    }

    /// In one pass, since a stand-in may look like what another stands for.
    fn localised(&self, text: &str) -> String {
        let written: Vec<_> = self.stand_ins.keys().map(|written| regex::escape(written)).collect();
        let pattern = Regex::new(&written.join("|")).unwrap();
        pattern.replace_all(text, |found: &Captures| self.stand_ins[&found[0]].clone()).into_owned()
    }
}
