//! Compares the ledger with the TSRs, the record store, the home and what the partner has got.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::thread;

use reqwest::Method;

use super::clients::{Clients, Ledger, sha256};
use super::cluster::Cluster;
use super::http::{Client, has};
use super::work::{Kind, Work};
use crate::support::*;

const POLLERS: usize = 12;
const WATCHED: [&str; 2] = ["inbound", "in/RAW/partner/incoming"];

/// Each way in which the promise was broken.
pub fn findings(cluster: &Cluster, mut clients: Clients) -> Vec<String> {
    clients.stop_sending();
    await_rest(cluster);
    let ledger = clients.into_ledger();
    let mut findings = ledger.refusals.clone();
    findings.extend(in_replies(cluster, &ledger));
    findings.extend(in_store(&cluster.home, &ledger));
    findings.extend(in_folders(&cluster.home));
    let late = cluster.home.sql("SELECT correlation_id || ' was written to after its end' FROM late_writes");
    findings.extend(late.lines().map(str::to_owned));
    summarise(cluster, &ledger);
    findings
}

/// Fails if a file or a task is stuck.
fn await_rest(Cluster { home, sshd, .. }: &Cluster) {
    let is_claimed = |folder: &&str| {
        fs::read_dir(home.center(folder).join(".claimed")).unwrap().flatten().any(|entry| entry.path().is_dir())
    };
    eventually("all files to be taken", || {
        (sshd.names("in").is_empty() && home.names("inbound").is_empty() && !WATCHED.iter().any(is_claimed))
            .then_some(())
    });
    home.await_sql("SELECT correlation_id, state, error FROM open_tasks LIMIT 5", "");
}

fn in_replies(cluster: &Cluster, ledger: &Ledger) -> Vec<String> {
    let poll = |index: usize| {
        let mut client = Client::new(&cluster.addresses, index);
        let judge = |&work: &Work| {
            let status = eventually("a TSR", || client.call(&format!("GET /eagle/v2/tasks/{work}"), ""));
            problem(cluster, ledger, work, &status).map(|problem| format!("{work} {problem}: {status}"))
        };
        ledger.acknowledged.iter().skip(index).step_by(POLLERS).filter_map(judge).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let pollers: Vec<_> = (0..POLLERS).map(|index| scope.spawn(move || poll(index))).collect();
        pollers.into_iter().flat_map(|poller| poller.join().unwrap()).collect()
    })
}

fn problem(cluster: &Cluster, ledger: &Ledger, work: Work, status: &str) -> Option<String> {
    let read = |path: String| fs::read_to_string(cluster.home.center(&path)).unwrap_or_default();
    match work.0 {
        _ if !has(status, "status>SUCCESS<") || has(status, "reasonCode>") => Some("did not plainly succeed".into()),
        Kind::Distribution => {
            let (sent, arrived) = ([sha256(work.content().as_bytes())], ledger.collected.get(&work.file_name()));
            (arrived.is_none_or(|arrived| *arrived != sent) || !has(status, &sent[0]))
                .then(|| format!("was sent as {sent:?} and arrived as {arrived:?}"))
        }
        Kind::Extract => {
            let name = status.split("extractFileName>").nth(1).and_then(|rest| rest.split('<').next());
            let path = format!("/eagle/v2/tasks/{work}/result");
            let result = cluster.nodes[work.1 % cluster.nodes.len()].request(ADMIN, Method::GET, &path);
            let result = result.send().unwrap().text().unwrap();
            (!has(&result, "EXTRACTED") || read(format!("cmw/extracts/{}", name.unwrap())) != result)
                .then(|| "has a wrong result".into())
        }
        Kind::Dropped => {
            let [acknowledgement, status] = ["ACK", "TSR"].map(|kind| read(format!("cmw/reply/{work}_{kind}.xml")));
            let is_kept = read(format!("inbound/processed/{}", work.file_name())) == work.request();
            (!has(acknowledgement, "isNegative>false<") || !has(status, "status>SUCCESS<") || !is_kept)
                .then(|| "lacks one of its files".into())
        }
        _ => None,
    }
}

fn in_store(home: &Home, ledger: &Ledger) -> Vec<String> {
    let notes = home.sql("SELECT rtrim(split_part(body, 'note>', 2), '</') FROM records WHERE feed = 'warehouseTrade'");
    let mut surplus: HashMap<String, isize> =
        ledger.acknowledged.iter().map(|work| (work.to_string(), -work.records().cast_signed())).collect();
    notes.lines().for_each(|note| *surplus.entry(note.into()).or_default() += 1);
    let wrong = surplus.into_iter().filter(|(_, surplus)| *surplus != 0);
    wrong.map(|(id, surplus)| format!("{id} has {surplus:+} records")).collect()
}

/// A file that was taken twice would be refused as a duplicate.
fn in_folders(home: &Home) -> Vec<String> {
    let refused = WATCHED.iter().flat_map(|folder| home.names(&format!("{folder}/failed")));
    let repeated = home.names("cmw/reply").into_iter().filter(|name| name.contains("_DUP"));
    refused.chain(repeated).map(|name| format!("{name} tells of a refusal")).collect()
}

fn summarise(Cluster { home, sshd, .. }: &Cluster, ledger: &Ledger) {
    let mut kinds = BTreeMap::new();
    ledger.acknowledged.iter().for_each(|work| *kinds.entry(work.0).or_insert(0) += 1);
    println!("{} tasks were acknowledged: {kinds:?}", ledger.acknowledged.len());
    println!("{} requests got no answer, and were sent again", ledger.unanswered);
    println!("{} attempts failed or were cut off", home.sql("SELECT count(*) FROM task_events WHERE is_fault"));
    println!("{} hidden uploads and {} staged files were left", sshd.names("out").len(), home.names("cmw/in").len());
    println!("The database has {}", home.sql("SELECT pg_size_pretty(pg_database_size('postgres'))"));
}
