//! Both directions over each way of exchange.

use serde_json::json;

use super::*;
use crate::support::partners::*;

const FUND: [(&str, &str); 1] = [("entityselectionvalue", "F")];
const MIXED: (&str, &str) = ("w_i2i_mixed_delivery", "YES");

/// The hub's block for the spoke lets only the fund F through.
#[track_caller]
fn both_directions(pair: &Pair, round: u32) {
    let Pair { hub, spoke } = pair;
    for by_push in [true, false] {
        let new = format!("N{round}{by_push}");
        hub.load(
            &[security(&new, ""), security("GONE", ""), batch_row("F", &new, round), batch_row("G", &new, 1)].concat(),
        );
        let full = pair.run(by_push, &[]).expect("SUCCESS");
        assert_eq!(full.all("failedRecords").concat().trim_matches('0'), "");
        assert_has(&full.all("fileName").concat(), "POSITIONEXTRACT.xml");
        spoke.assert_follows(hub, &FUND);
        assert_eq!(pair.run(by_push, &[DELTA]).expect("NO_DATA").text("extractFileName"), "NO_DATA");

        hub.load(&(with_action(&security("GONE", ""), "DELETE") + &batch_row("G", "A", 7)));
        assert_eq!(pair.run(by_push, &[DELTA]).expect("SUCCESS").all("totalRecords"), ["1", "1"]);
        spoke.assert_follows(hub, &FUND);
    }
}

fn only_f() -> String {
    code(&[("w_i2i_spoke_enitity_list", "F")])
}

/// One of the stream definitions that we ship, with another place in its `cfg`.
fn stream(home: &Home, side: &str, name: &str, kind: &str, cfg: serde_json::Value) {
    let mut stream: toml::Table =
        std::fs::read_to_string(format!("examples/i2i/streams/{side}/{name}.toml")).unwrap().parse().unwrap();
    stream["endpoint"]["type"] = kind.into();
    stream["endpoint"]["cfg"].as_table_mut().unwrap().extend(toml::Table::try_from(cfg).unwrap());
    stream.insert("poll_interval".into(), "50ms".into());
    home.clone().with(&format!("streams/{name}.toml"), stream.to_string());
}

fn store(home: &Home, name: &str, credential: serde_json::Value) {
    let (saved, output) = home.run_with_input(&["credentials", "set", name], &credential.to_string());
    assert!(saved, "{output}");
}

#[test]
fn web_service() {
    let (pair, ftp) = (Pair::start(), Partner::vsftpd(false, ""));
    let copies = code(&[("w_i2i_from_folder", "sent"), ("w_i2i_to_folder", "cmw\\received")]);
    pair.link(&(only_f() + &copies), &copies);
    both_directions(&pair, 1);
    assert_eq!(pair.hub.home.names("sent").len(), 4);
    assert_eq!(pair.spoke.home.names("cmw/received"), pair.hub.home.names("sent"));

    // Too large to stay in memory on the way.
    let noise = |index: u32| {
        security(&format!("R{index}"), &format!("<note>{}</note>", blake3::hash(&index.to_le_bytes()).to_hex()))
    };
    pair.hub.load(&(0..4_000).map(noise).collect::<String>());
    pair.link(&only_f(), "");
    both_directions(&pair, 2);
    pair.link(&(only_f() + &code(&[MIXED])), &code(&[MIXED]));
    both_directions(&pair, 3);
    let served =
        pair.hub.home.sql("SELECT correlation_id FROM tasks WHERE report LIKE '%isInline%' ORDER BY id DESC LIMIT 1");
    let poll = rtr(&served, &[]).replace("eaglemlVersion", "eaglemlType='TaskStatusRequest' eaglemlVersion");
    assert!(pair.hub.send(poll.clone()).text("data").starts_with("UEsD"));
    assert_eq!(
        Answer::of(pair.hub.soap_as(pair.hub.add_user("reader", "read"), poll)).expect("SUCCESS").all("data"),
        [""; 0]
    );

    let by_ftp = code(&[
        ("varSpokeFTPURL", &format!("ftp://{}", ftp.address())),
        ("varSpokeFTPUser", "anonymous"),
        ("varSpokeFTPPass", "x"),
    ]);
    pair.link(&(only_f() + &by_ftp), &by_ftp);
    both_directions(&pair, 4);
    assert!(ftp.path("files/CMW/inbound").is_dir() && ftp.names("CMW/inbound").is_empty());
}

/// `prepare` gives a home what it needs to reach the server, and returns the credential and the stream's `cfg`.
fn on_file_server(server: &Partner, scheme: &str, prepare: impl Fn(&Home) -> [serde_json::Value; 2]) -> Pair {
    let (hub, spoke) = (environment("HUB"), environment("S1"));
    for (home, side, name, outbox) in
        [(&hub, "hub", "spoke1_ftp_in", "to_spoke1"), (&spoke, "spoke", "hub_ftp_in", "to_hub")]
    {
        let [credential, cfg] = prepare(home);
        let settings = code(&[
            ("w_i2i_ftp_url", &format!("{scheme}://{}/", server.address())),
            ("w_i2i_ftp_pass", "i2i/ftp"),
            ("w_i2i_ftp_encrypted", "yes"),
            ("w_i2i_ca_file", cfg["ca_file"].as_str().unwrap_or_default()),
            ("w_i2i_ftp_data_location", "archives"),
            ("w_i2i_ftp_control_location", outbox),
            ("w_i2i_ftp_reply_location", outbox),
        ]);
        store(home, "i2i/ftp", credential);
        stream(home, side, name, scheme, cfg);
        home.rules("w_config.inc", &settings);
    }
    hub.be_hub(
        &(block("SID='S1'", &(only_f() + &code(&[("w_i2i_spoke_user", "spoke1_ftp_in")]))) + &block("SID='S2'", "")),
    );
    spoke.be_spoke("");
    let pair = Pair { hub: hub.start(), spoke: spoke.start() };
    pair.hub.load(&book());
    both_directions(&pair, 1);
    pair.spoke.home.be_spoke(&code(&[MIXED]));
    pair.spoke.pull(&[]).expect("SUCCESS");
    eventually("the server to be empty", || {
        ["to_hub", "to_spoke1", "archives"].iter().all(|folder| server.names(folder).is_empty()).then_some(())
    });
    pair.hub.home.must(&["check", "--connect"]);
    pair
}

#[test]
fn sftp() {
    let sshd = Partner::sshd();
    on_file_server(&sshd, "sftp", |home| {
        home.trust(&sshd);
        [home.sftp_sink(&sshd)["credentials"].take(), json!({"host": "127.0.0.1", "port": sshd.port})]
    });
}

#[test]
fn ftps_with_messages_that_are_repeated_lost_late_and_cut_short() {
    let server = Partner::vsftpd(true, "");
    let Pair { hub, spoke } = on_file_server(&server, "ftps", |home| {
        let cfg = json!({"host": "127.0.0.1", "port": server.port, "ca_file": home.adopt(&server, "cert.pem")});
        [json!({"user_id": "anonymous", "password": "x"}), cfg]
    });
    let put = |name: &str, content: &str| std::fs::write(server.path("files").join(name), content).unwrap();
    let await_taken =
        |folder: &str| eventually("the message to be taken", || server.names(folder).is_empty().then_some(()));
    let catch = |folder: &str| {
        let name = eventually("a message", || server.names(folder).into_iter().find(|name| !name.starts_with('.')));
        let path = server.path("files").join(folder).join(name);
        (std::fs::read_to_string(&path).unwrap(), std::fs::remove_file(path).unwrap()).0
    };
    let link = |more: &[(&str, &str)]| {
        hub.home.be_hub(&block("SID='S1'", &code(&[&[("w_i2i_spoke_user", "spoke1_ftp_in"), MIXED], more].concat())))
    };

    // The first TSR goes astray, and the hub asks again.
    link(&[("w_i2i_resend_after", "1s")]);
    spoke.home.be_spoke(&code(&[("varSpokeFTPFolderForRemoteTSR", "astray")]));
    hub.send(i2i("LOST", &[("SpokeSID", "S1")])).accepted();
    let lost = catch("astray");
    spoke.home.be_spoke("");
    hub.await_task("LOST").expect("SUCCESS");
    assert_eq!(spoke.home.sql("SELECT count(*) FROM tasks WHERE from_client AND correlation_id LIKE 'LOST%'"), "1");

    // An RTR is held back until a later one has been loaded.
    link(&[("w_i2i_ftp_control_location", "held")]);
    hub.load(&position("F", "A", 100));
    hub.send(i2i("LATE", &[("SpokeSID", "S1"), DELTA])).accepted();
    let late = catch("held");
    hub.load(&position("F", "A", 200));
    link(&[]);
    hub.push("S1", &[DELTA]).expect("SUCCESS");
    put("to_spoke1/late.xml", &late[..late.len() / 2]);
    put("to_hub/again.XML", &lost.replace("SUCCESS", "FAILED"));
    await_taken("to_hub");
    assert_eq!(server.names("to_spoke1"), ["late.xml"]);
    put("to_spoke1/late.xml", &late);
    hub.await_task("LATE").expect("FAILED").says(501, "On the spoke: Nothing was loaded");
    hub.await_task("LOST").expect("SUCCESS");
    spoke.assert_follows(&hub, &[]);

    // A stream has only its own SID, and hears why it is refused.
    hub.home.be_hub(&(block("SID='OTHER'", &code(&[("w_i2i_spoke_user", "spoke1_ftp_in")])) + &block("SID='S1'", "")));
    spoke.pull(&[]).expect("FAILED").says(109, "may not use SpokeSID S1");
    eventually("the refusal to be listed with its reason", || {
        hub.home.must(&["tasks", "--status", "refused"]).contains("may not use SpokeSID S1").then_some(())
    });
    put("to_hub/extract.xml", &extract("PLAIN", "SMFEXTRACT", &[]));
    hub.home.reply("PLAIN_ACK").refused(109, "may not extract");
}

#[test]
fn queues_on_rabbitmq() {
    over_queues(Partner::rabbitmq());
}

#[test]
fn queues_on_artemis() {
    over_queues(Partner::artemis().0);
}

fn over_queues(mut broker: Partner) {
    let (hub, spoke) = (environment("HUB"), environment("S1"));
    for (home, side, names) in
        [(&hub, "hub", ["spoke1_rtr_out", "spoke1_tsr_in"]), (&spoke, "spoke", ["hub_rtr_in", "hub_tsr_out"])]
    {
        store(home, "i2i/broker", json!({"user_id": "guest", "password": "guest"}));
        names.iter().for_each(|name| {
            stream(home, side, name, "JMS", json!({"host": "127.0.0.1", "port": broker.port, "tls": false}))
        });
    }
    let link = |more: &str| {
        let own = code(&[("w_i2i_spoke_user", "spoke1_tsr_in"), ("w_i2i_delivery_stream", "spoke1_rtr_out")]);
        hub.be_hub(&block("SID='S1'", &(own + &only_f() + more)));
        spoke.be_spoke(&(code(&[("w_i2i_delivery_stream", "hub_tsr_out")]) + more));
    };
    let pair = Pair { hub: hub.start(), spoke: spoke.start() };
    pair.hub.load(&book());
    link("");
    pair.run(true, &[]).says(111, "Set w_i2i_mixed_delivery or w_i2i_ftp_url in customer/i2i_config_hub.inc");
    link(&code(&[MIXED]));
    both_directions(&pair, 1);
    let ftp = Partner::vsftpd(false, "");
    link(&code(&[
        ("w_i2i_ftp_url", &format!("ftp://{}", ftp.address())),
        ("w_i2i_ftp_user", "anonymous"),
        ("w_i2i_ftp_pass", "x"),
    ]));
    both_directions(&pair, 2);

    hub.be_hub(&block("SID='S1'", &code(&[MIXED])));
    pair.run(true, &[("i2iRTRDeliveryStream", "spoke1_rtr_in")]).says(101, "Did you mean spoke1_rtr_out?");
    broker.stop();
    pair.hub.send(i2i("AWAY", &[("SpokeSID", "S1"), ("i2iRTRDeliveryStream", "spoke1_rtr_out")])).accepted();
    broker.resume();
    pair.hub.await_task("AWAY").expect("SUCCESS");
    pair.spoke.assert_follows(&pair.hub, &[]);
}
