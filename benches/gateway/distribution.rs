//! gzip, OpenPGP and SFTP, beside the same steps in a shell, to one sshd and for one key.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::partners::{Gpg, Partner, this_user};
use crate::rig::Rig;
use crate::{data, http, median, report, time};

const SMALL_FILES: u64 = 1_000;
const SUCCEEDED: &str = "severityCode>0<";

pub fn run() {
    let (rig, sshd, gpg) = (Rig::start(), Partner::sshd(), Gpg::new());
    let delayed = delay(sshd.port, Duration::from_millis(25));
    rig.command(&["key", "import", &gpg.path("acme.asc")]);
    fs::copy(sshd.path("id"), rig.path("dynamic/dataservices/certificates/id")).unwrap();
    let sealed = json!({"compression_codec": "gzip", "encryption_policy": {"credentials": {"client_id": "Acme"}}});
    for (name, port, mut cfg) in [("sealed", sshd.port, sealed), ("far", delayed, json!({}))] {
        rig.command(&["trust", &format!("127.0.0.1:{port}"), "--fingerprint", &sshd.fingerprint("host_ed25519")]);
        (cfg["host"], cfg["port"]) = ("127.0.0.1".into(), port.into());
        let sink = json!({"sink": "s", "type": "SFTP", "credentials": {"user_id": this_user(), "private_key": "id"}, "cfg": cfg});
        fs::write(
            rig.path(&format!("dynamic/metadata/distributions/{name}_profile.json")),
            json!({"data_sinks": [sink]}).to_string(),
        )
        .unwrap();
    }
    let (key, hosts, files) =
        (sshd.path("id"), rig.path("dynamic/dataservices/certificates/known_hosts"), sshd.path("files"));
    let ssh = format!(
        "-F none -i '{}' -o 'UserKnownHostsFile=\"{}\"' -o BatchMode=yes -o Port",
        key.display(),
        hosts.display()
    );
    let encrypt = "$G --compress-algo none --encrypt -r Acme";
    let size = |name: &str| files.join(name).metadata().unwrap().len() as f64 / 1e6;

    let large = data::document((0..312_000).map(|index| data::security(index, 0)));
    fs::write(gpg.path("large.xml"), &large).unwrap();
    let send_staged = |name: &str, profile: &str| {
        let mut staged = File::create(rig.path("data/msgcenter/cmw/in").join(name)).unwrap();
        staged.write_all(large.as_bytes()).and_then(|()| staged.sync_all()).unwrap();
        let message =
            data::distribution(&[("WorkflowData", name), ("DistributionProfileName", profile)]).replace("{GUID}", name);
        let until_ack = time(|| _ = http::once(rig.address, &http::post("RunTaskRequest", &message)));
        let poll = [http::get(&format!("/eagle/v2/tasks/D_{name}?wait=600"))];
        (until_ack, until_ack + time(|| http::send_all(rig.address, 1, &poll, http::expect(SUCCEEDED))))
    };
    let (mut rounds, mut peer) = (Vec::new(), Vec::new());
    for round in 0..3 {
        rounds.push(send_staged(&format!("{round}.xml"), "sealed"));
        let pipeline = format!(
            "pigz < large.xml | {encrypt} | ssh {ssh}={} 127.0.0.1 'cat > {}/peer'",
            sshd.port,
            files.display()
        );
        peer.push(time(|| _ = gpg.run(&pipeline)));
    }
    assert!(gpg.open(".gz", &sshd.read("files/0.xml.gz.gpg").unwrap()) == large.as_bytes());
    let (until_ack, ours): (Vec<f64>, Vec<f64>) = rounds.into_iter().unzip();
    let (ours, peer) = (median(ours), median(peer));
    let figures = format!(
        "{ours:.2} s, {:.1} MB; pigz | gpg | ssh {peer:.2} s, {:.1} MB: {:.1}x",
        size("0.xml.gz.gpg"),
        size("peer"),
        peer / ours
    );
    report(&format!("{} MB of XML", large.len() / 1_000_000), figures);

    report("  of which the durable copy, before the ACK", format!("{:.2} s", median(until_ack)));

    let small_files = |round: u64| {
        gpg.run(&format!("mkdir {round}"));
        let requests = (0..SMALL_FILES).map(|index| {
            let (name, content) = (format!("{round}-{index}.xml"), data::security(index, 0).repeat(3));
            fs::write(gpg.path(&format!("{round}/peer-{name}")), &content).unwrap();
            let parameters = [
                ("WorkflowData", &*name),
                ("Data", &BASE64_STANDARD.encode(content)),
                ("DistributionProfileName", "sealed"),
            ];
            http::post("RunTaskRequestSync", &data::distribution(&parameters))
        });
        let requests: Vec<String> = requests.collect();
        let upload = format!("echo 'put *.gpg' | sftp -qb - {ssh}={} 127.0.0.1", sshd.port);
        let script = format!("cd {round}; for f in *.xml; do gzip < $f | {encrypt} > $f.gz.gpg; done; {upload}");
        (time(|| http::send_all(rig.address, 16, &requests, http::expect(SUCCEEDED))), time(|| _ = gpg.run(&script)))
    };
    let (ours, peer): (Vec<f64>, Vec<f64>) = (0..3).map(small_files).unzip();
    let (ours, peer) = (median(ours), median(peer));
    assert_eq!(
        sshd.names("").iter().filter(|name| name.ends_with(".gz.gpg")).count() as u64,
        3 * (2 * SMALL_FILES + 1)
    );
    report(
        &format!("{SMALL_FILES} small files"),
        format!("{ours:.2} s; a loop and one sftp run {peer:.2} s: {:.1}x", peer / ours),
    );

    let (_, ours) = send_staged("far.xml", "far");
    let peer = time(|| _ = gpg.run(&format!("echo 'put large.xml' | sftp -qb - {ssh}={delayed} 127.0.0.1")));
    assert_eq!(size("far.xml"), size("large.xml"));
    report("the large file as it is, over a round trip of 50 ms", format!("{ours:.2} s; sftp {peer:.2} s"));
    report("peak memory", format!("{} MB", rig.peak_memory()));
}

/// A port that leads to `port`, with `lag` in each direction.
fn delay(port: u16, lag: Duration) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                let (sender, chunks) = mpsc::channel::<(Instant, Vec<u8>)>();
                to.set_nodelay(true).unwrap();
                thread::spawn(move || {
                    let mut buffer = vec![0; 256 << 10];
                    while let Ok(length @ 1..) = from.read(&mut buffer) {
                        _ = sender.send((Instant::now() + lag, buffer[..length].to_vec()));
                    }
                });
                thread::spawn(move || {
                    for (due, chunk) in chunks {
                        thread::sleep(due.saturating_duration_since(Instant::now()));
                        _ = to.write_all(&chunk);
                    }
                    to.shutdown(std::net::Shutdown::Write)
                });
            }
        }
    });
    own_port
}
