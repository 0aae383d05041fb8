//! A partner whose files two streams collect. One leaves them, and the other deletes them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::support::*;

/// Each is also the name of its folder, and the value of its `after`.
const STREAMS: [&str; 2] = ["keep", "delete"];
const PAUSE: Duration = Duration::from_millis(400);

pub fn define_streams(home: &Home, files: &Path, endpoint: impl Fn(&str) -> Value) {
    for name in STREAMS {
        fs::create_dir(files.join(name)).unwrap();
        let stream = json!({
            "handler": "collect", "after": name, "poll_interval": "300ms", "settle_time": "300ms",
            "attempts": 1000, "longest_retry_delay": "300ms", "endpoint": endpoint(name),
        });
        home.clone().with(&format!("streams/{name}.toml"), toml::to_string(&stream).unwrap());
    }
}

pub struct Custodian {
    stop: mpsc::Sender<()>,
    /// Returns how many files it has given to each stream.
    uploading: JoinHandle<[usize; 2]>,
}

impl Custodian {
    pub fn start(cluster: &Cluster) -> Self {
        let ((stop, stopped), files) = (mpsc::channel(), cluster.sshd.path("files"));
        let uploading = thread::spawn(move || {
            let [mut kept, mut deleted] = [0, 0];
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                upload(files.join(format!("keep/Collected-{kept:07}.xml")), &format!("keep{kept}"));
                kept += 1;
                // One name is used again and again, so each of its files is a correction.
                let reused = files.join("delete/Collected-.xml");
                if !reused.exists() {
                    upload(reused, &format!("delete{deleted}"));
                    deleted += 1;
                }
            }
            [kept, deleted]
        });
        Self { stop, uploading }
    }

    /// Each file must have made one task, which has succeeded in its turn.
    pub fn findings(self, Cluster { home, .. }: &Cluster) -> Vec<String> {
        drop(self.stop);
        let mut findings = Vec::new();
        for (stream, files) in STREAMS.into_iter().zip(self.uploading.join().unwrap()) {
            let noted = format!("SELECT sum(tasks) >= {files} FROM collected_files WHERE stream = '{stream}'");
            home.await_sql(&noted, "t");
            home.await_sql(
                &format!("SELECT error FROM open_tasks WHERE stream = '{stream}' UNION SELECT 'end'"),
                "end",
            );
            let tasks = home.sql(&format!(
                "SELECT substring(encode(payload, 'escape') FROM 'issuerId>(\\w+)'), state
                 FROM tasks JOIN task_inputs ON task_id = id WHERE stream = '{stream}' ORDER BY id"
            ));
            if !tasks.lines().eq((0..files).map(|number| format!("{stream}{number}|succeeded"))) {
                findings.push(format!("the {files} files of the stream {stream} made these tasks: {tasks}"));
            }
            println!("The stream {stream} has collected {files} files");
        }
        findings
    }
}

fn upload(path: PathBuf, id: &str) {
    let temporary = path.with_extension("tmp");
    fs::write(&temporary, data(&transaction("", "issuerOrganization", &format!("<issuerId>{id}</issuerId>")))).unwrap();
    fs::rename(temporary, path).unwrap();
}
