//! Polls of a full folder beside OpenSSH's own listing, and an encrypted file beside the same file in plain.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::partners::{Gpg, Partner, shell, this_user};
use crate::rig::Rig;
use crate::{data, median, rate, report, time};

const OLD_FILES: u64 = 50_000;
const RECORDS: u64 = 300_000;

pub fn run() {
    poll();
    decrypt();
}

fn poll() {
    let (sshd, long_ago) = (Partner::sshd(), SystemTime::now() - Duration::from_secs(30 * 86_400));
    for number in 0..OLD_FILES {
        File::create(sshd.path(&format!("files/positions_{number}.csv"))).unwrap().set_modified(long_ago).unwrap();
    }
    let cfg = json!({"host": "127.0.0.1", "port": sshd.port, "host_key": sshd.fingerprint("host_ed25519")});
    let endpoint = json!({"type": "SFTP", "credentials": {"user_id": this_user(), "private_key": "id"}, "cfg": cfg});
    let stream = json!({"handler": "collect", "files": "positions_*", "poll_interval": "1s", "endpoint": endpoint});
    let rig = Rig::with_files(&[
        ("streams/custodian.toml", toml::to_string(&stream).unwrap()),
        ("dynamic/dataservices/certificates/id", fs::read_to_string(sshd.path("id")).unwrap()),
    ]);

    // The times at which polls end, in seconds since the stream began. The pause between two polls is a second.
    let mut ends: Vec<f64> = Vec::new();
    while ends.len() < 8 {
        std::thread::sleep(Duration::from_millis(700));
        assert_eq!(rig.sql("SELECT error FROM collecting_streams"), "");
        let end = rig.sql("SELECT extract(epoch FROM last_success - began_at) FROM collecting_streams").parse().ok();
        ends.extend(end.filter(|end| ends.last() != Some(end)));
    }
    assert_eq!(rig.sql("SELECT count(*), (SELECT count(*) FROM tasks) FROM collected_files"), format!("{OLD_FILES}|0"));
    let later = median(ends.windows(2).map(|pair| pair[1] - pair[0] - 1.0).collect());
    let sftp = |command: &str| {
        let options = "-F none -i id -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=known_hosts";
        let script = format!("echo '{command}' | sftp -b - {options} -P {} 127.0.0.1 > /dev/null", sshd.port);
        median((0..3).map(|_| time(|| _ = shell(&sshd.path(""), &script))).collect())
    };
    report(&format!("the first poll of {OLD_FILES} old files, which notes them"), format!("{:.2} s", ends[0]));
    report("each later poll", format!("{later:.2} s, `ls -l` in sftp {:.2} s", sftp("ls -l") - sftp("pwd")));
    report("peak memory", format!("{} MB", rig.peak_memory()));
}

fn decrypt() {
    let gpg = Gpg::with_our_key();
    fs::write(gpg.path("plain.xml"), data::document((0..RECORDS).map(|index| data::security(index, 0)))).unwrap();
    gpg.run("$G --encrypt -r Fund --sign -u Acme -o sealed.gpg plain.xml");
    let load = |name: &str| {
        let rounds = (0..3).map(|_| {
            let rig = Rig::start();
            ["fund.asc", "acme.asc"].iter().for_each(|key| rig.command(&["key", "import", &gpg.path(key)]));
            let seconds = rig.load(gpg.path(name).as_ref());
            assert_eq!(rig.count("genericSMF"), RECORDS);
            (seconds, rig.peak_memory())
        });
        let (seconds, memory): (Vec<f64>, Vec<u64>) = rounds.unzip();
        format!("{}, {} MB of memory", rate(RECORDS, median(seconds)), memory.iter().max().unwrap())
    };
    report(&format!("{RECORDS} new securities in plain XML"), load("plain.xml"));
    report("the same, compressed, signed and encrypted", load("sealed.gpg"));
    let by_gpg = (0..3).map(|_| time(|| _ = gpg.run("$G --decrypt -o opened.xml sealed.gpg")));
    report("gpg --decrypt of that file alone", format!("{:.2} s", median(by_gpg.collect())));
}
