//! Small and large files to each kind of sink, as they are.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::partners::{Partner, shell, this_user};
use crate::rig::Rig;
use crate::{data, http, report, time};

const SMALL_FILES: u64 = 500;

pub fn run() {
    let rig = Rig::start();
    let adopt = |partner: &Partner, file: &str| {
        fs::copy(partner.path(file), rig.path("dynamic/dataservices/certificates").join(file)).unwrap();
        file.to_owned()
    };
    // A queue takes no more than 16 MiB.
    let content = data::document((0..200_000).map(|index| data::security(index, 0)));
    let sizes = [&content[..15_000_000], &content[..150_000_000]];
    let deliver = |kind: &str, credentials: Value, cfg: Value| {
        let sink = json!({"sink": "s", "type": kind, "credentials": credentials, "cfg": cfg});
        deliver(&rig, kind, &sink, if kind == "JMS" { &sizes[..1] } else { &sizes });
    };

    deliver("FILE", json!({}), json!({"location": "out"}));
    let server = Partner::sshd();
    rig.command(&["trust", &server.address(), "--fingerprint", &server.fingerprint("host_ed25519")]);
    let login = json!({"user_id": this_user(), "private_key": adopt(&server, "id")});
    deliver("SFTP", login, json!({"host": "127.0.0.1", "port": server.port}));
    let server = Partner::vsftpd(true, "");
    deliver("FTP", json!({}), json!({"host": "127.0.0.1", "port": server.port, "ca_file": adopt(&server, "cert.pem")}));
    let server = Partner::https();
    let cfg = json!({"url": format!("https://{}/in", server.address()), "ca_file": adopt(&server, "cert.pem")});
    deliver("HTTP", json!({"token": "sesame"}), cfg);
    let server = Partner::s3();
    let endpoint = format!("http://{}", server.address());
    shell(&server.path(""), &format!("curl -fsS --noproxy '*' -X PUT {endpoint}/files"));
    deliver(
        "S3",
        json!({"access_key_id": "a", "secret_access_key": "b"}),
        json!({"endpoint": endpoint, "bucket": "files"}),
    );
    let server = Partner::rabbitmq();
    let cfg = json!({"host": "127.0.0.1", "port": server.port, "queue": "files", "tls": false});
    deliver("JMS", json!({"user_id": "guest", "password": "guest"}), cfg);
    report("peak memory", format!("{} MB", rig.peak_memory()));
}

fn deliver(rig: &Rig, kind: &str, sink: &Value, large_files: &[&str]) {
    let profile = rig.path(&format!("dynamic/metadata/distributions/{kind}_profile.json"));
    fs::write(profile, json!({ "data_sinks": [sink] }).to_string()).unwrap();
    let request = |name: &str, content: &str| {
        data::distribution(&[
            ("WorkflowData", name),
            ("DistributionProfileName", kind),
            ("Data", &BASE64_STANDARD.encode(content)),
        ])
    };
    let small =
        |index: u64| http::post("RunTaskRequestSync", &request(&format!("{index}.xml"), &data::security(index, 0)));
    let requests: Vec<String> = (0..SMALL_FILES).map(small).collect();
    let seconds = time(|| http::send_all(rig.address, 16, &requests, http::expect("severityCode>0<")));
    let mut figures = format!("{:.0} small files/s", SMALL_FILES as f64 / seconds);
    for content in large_files {
        let megabytes = content.len() / 1_000_000;
        let request = request(&format!("{megabytes}MB.xml"), content);
        figures += &format!(", {megabytes} MB in {:.2} s", time(|| _ = rig.run(&request)));
    }
    report(kind, figures);
}
