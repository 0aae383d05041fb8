//! Messages from the Message Router to consumers, beside a plain Node relay that keeps everything in memory.

mod stand_ins;

use std::process::{Child, Command, Stdio};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::partners::free_port;
use crate::rig::Rig;
use crate::{median, report};
use stand_ins::StandIns;

const ROUNDS: usize = 3;

#[derive(Clone, Copy)]
struct Case {
    delivery: &'static str,
    /// Of each message. Two make about 280 bytes, and 300 about 16 KB.
    fields: usize,
    messages_a_poll: usize,
    consumers: usize,
    /// In each round.
    polls: usize,
}

const SMALL: Case = Case { delivery: "batch", fields: 2, messages_a_poll: 100, consumers: 1, polls: 2_000 };
const LARGE: Case = Case { fields: 300, messages_a_poll: 50, polls: 100, ..SMALL };
const SMALL_TO_TEN: Case = Case { consumers: 10, polls: 600, ..SMALL };

pub fn run() {
    let cases = [
        SMALL,
        SMALL_TO_TEN,
        LARGE,
        Case { consumers: 10, polls: 50, ..LARGE },
        Case { delivery: "message", polls: 40, ..SMALL },
        Case { delivery: "message", polls: 8, ..SMALL_TO_TEN },
    ];
    report("messages a second to each consumer", "Node relay; discard mode; durable mode");
    for case in cases {
        let relays = [Relay::node(case), Relay::gateway(case, "discard"), Relay::gateway(case, "retry")];
        let [node, discard, durable] = rates(&relays);
        let Case { delivery, messages_a_poll, consumers, .. } = case;
        let size = messages(case)[0].len();
        report(
            &format!("{messages_a_poll} of {size} B a poll, a POST a {delivery}, to {consumers}"),
            format!("{node:.0}; {discard:.0} ({:.1}x); {durable:.0} ({:.1}x)", discard / node, durable / node),
        );
    }
    dead_consumers();
    growing_backlog();
}

fn dead_consumers() {
    for mode in ["discard", "retry"] {
        let relays = [(); 3].map(|()| Relay::gateway(Case { polls: 1_200, ..SMALL_TO_TEN }, mode));
        relays[1].add_job("refusing", &format!("http://127.0.0.1:{}/", free_port()));
        relays[2].add_job("hanging", &format!("http://{}/hanging", relays[2].stand_ins.address));
        let [alone, refusing, hanging] = rates(&relays);
        let [refusing, hanging] = [refusing, hanging].map(|rate| 100.0 * (rate / alone - 1.0));
        report(
            &format!("{mode}: 10 consumers beside one that refuses; that hangs"),
            format!("{refusing:+.0}%; {hanging:+.0}%"),
        );
    }
}

fn growing_backlog() {
    let relay = Relay::gateway(LARGE, "retry");
    relay.add_job("refusing", &format!("http://127.0.0.1:{}/", free_port()));
    let Process::Gateway(rig, _) = &relay.process else { unreachable!() };
    for polls in [250, 750] {
        relay.rate(polls);
        let backlog = rig.sql("SELECT bytes / 1000000 FROM producer_types");
        report(&format!("peak memory with a backlog of {backlog} MB"), format!("{} MB", rig.peak_memory()));
    }
}

/// The relays take turns, so that a busy moment of the machine hits them alike. The first turn warms them up.
fn rates<const N: usize>(relays: &[Relay; N]) -> [f64; N] {
    relays.iter().for_each(|relay| _ = relay.rate(relay.case.polls / 2));
    let rounds: Vec<_> = (0..ROUNDS).map(|_| relays.each_ref().map(|relay| relay.rate(relay.case.polls))).collect();
    std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect()))
}

/// Events in JSON, which the router sends as strings.
fn messages(case: Case) -> Vec<String> {
    let mut random = StdRng::seed_from_u64(20_421);
    let mut event = |number| {
        let header = json!({
            "domain": "measurement", "eventId": format!("{:032x}", random.random::<u128>()), "sequence": number,
            "sourceName": format!("o-du-{}", random.random_range(1_000..9_999)), "priority": "Normal",
        });
        let field =
            |_| json!({"name": format!("pmCounter{}", random.random::<u16>()), "value": random.random::<u64>()});
        json!({"event": {"commonEventHeader": header, "fields": (0..case.fields).map(field).collect::<Value>()}})
    };
    (0..case.messages_a_poll).map(|number| event(number).to_string()).collect()
}

struct Relay {
    case: Case,
    bytes_a_poll: usize,
    /// Dropped before the process, which would otherwise wait for its poll in flight.
    stand_ins: StandIns,
    process: Process,
}

enum Process {
    Node(Child),
    /// With the port of its callbacks.
    Gateway(Rig, u16),
}

impl Relay {
    fn start(case: Case, process: impl FnOnce(&str) -> Process) -> Self {
        let messages = messages(case);
        let reply = json!(messages).to_string();
        let bytes_a_poll = if case.delivery == "batch" { reply.len() } else { messages.concat().len() };
        let stand_ins = StandIns::start(&reply);
        Self { case, bytes_a_poll, process: process(&format!("http://{}", stand_ins.address)), stand_ins }
    }

    fn node(case: Case) -> Self {
        Self::start(case, |url| {
            let mut node = Command::new("node");
            node.args(["benches/peers/relay.js", case.delivery, &format!("{url}/events/topic/group/1")]);
            node.args((0..case.consumers).map(|number| format!("{url}/consumers/{number}")));
            Process::Node(node.stderr(Stdio::null()).spawn().unwrap())
        })
    }

    fn gateway(case: Case, on_unavailable: &str) -> Self {
        let relay = Self::start(case, |url| {
            let port = free_port();
            let application = json!({"server.http-port": port, "app": {
                "ics-base-url": url, "dmaap-base-url": url, "dmaap-adapter-base-url": format!("http://127.0.0.1:{port}"),
            }});
            let types = json!({"types": [{
                "id": "events", "dmaapTopicUrl": "/events/topic/group/1",
                "delivery": case.delivery, "onUnavailable": on_unavailable,
            }]});
            let files = [("config/application.yaml", application), ("config/application_configuration.json", types)];
            Process::Gateway(Rig::with_files(&files.map(|(path, content)| (path, content.to_string()))), port)
        });
        for number in 0..case.consumers {
            relay.add_job(&number.to_string(), &format!("http://{}/consumers/{number}", relay.stand_ins.address));
        }
        relay
    }

    fn add_job(&self, id: &str, target: &str) {
        let Process::Gateway(_, port) = self.process else { unreachable!() };
        let job = json!({"info_job_identity": id, "info_type_identity": "events", "target_uri": target});
        let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.post(format!("http://127.0.0.1:{port}/dmaap_dataproducer/info_job"));
        request.json(&job).send().unwrap().error_for_status().unwrap();
    }

    /// Messages a second, from the first poll until every consumer has every byte.
    fn rate(&self, polls: usize) -> f64 {
        // Lets the gateway start new jobs, and keeps the deletions after one turn out of the next.
        std::thread::sleep(std::time::Duration::from_millis(250));
        let seconds = self.stand_ins.relay(polls, polls * self.bytes_a_poll * self.case.consumers);
        (polls * self.case.messages_a_poll) as f64 / seconds
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Self::Node(node) = self {
            _ = node.kill();
            _ = node.wait();
        }
    }
}
