//! Runs of a site's workflow under faults. Each step must take effect once, and each run must end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::json;

use super::cluster::Cluster;
use super::fault::Blow;
use super::http::{Client, has};
use crate::support::*;

/// A load and a wait side by side, then an extract of what both have brought, and then its delivery.
const WORKFLOW: &str = "
    [steps]
    load = { input = 'workflow', parameters.ActionType = 'LOAD' }
    wait = { expect = 'For{correlationId}', until = '12h', within = '12h 2m' }
    send = { input = 'extract', parameters = { WorkflowName = 'eagle_wrf_distribute', DistributionProfileName = 'runs' } }
    [steps.extract]
    after = ['load', 'wait']
    parameters = { ActionType = 'EXTRACT', FeedType = 'ENTITYEXTRACT', entityid = '{correlationId},For{correlationId}' }";
const PAUSE: Duration = Duration::from_millis(200);

pub fn define(home: &Home) {
    home.clone().with("workflows/relay.toml", WORKFLOW);
    home.profile("runs", &[json!({"sink": "runs", "type": "file", "cfg": {"location": "runs"}})]);
}

/// Starts one run after the other, and sends the load that each waits for.
pub struct Runs {
    is_over: Arc<AtomicBool>,
    sender: JoinHandle<usize>,
}

impl Runs {
    pub fn start(cluster: &Cluster) -> Self {
        let (is_over, addresses) = (Arc::<AtomicBool>::default(), cluster.addresses.clone());
        let stop = is_over.clone();
        let send = move |number: &usize| {
            let (id, mut client) = (format!("Run-{number}"), Client::new(&addresses, *number));
            let file = base64(data(&entity(&id)).as_bytes());
            let run = rtr(&id, &[("WorkflowName", "relay"), ("WorkflowData", "run.xml"), ("Data", &file)]);
            let mut requests = [run, small_load(&format!("For{id}"), &[])];
            requests.rotate_left(usize::from(number.is_multiple_of(3)));
            for request in requests {
                // A request whose answer was lost is refused as a duplicate when it is sent again.
                let ack = eventually("an ACK", || client.call("POST /EagleMLWebService20", &request));
                assert!(has(&ack, "isNegative>false<") || has(&ack, "reasonCode>1<"), "{ack}");
            }
            thread::sleep(PAUSE);
        };
        Self { is_over, sender: thread::spawn(move || (0..).take_while(|_| !stop.load(Relaxed)).inspect(send).count()) }
    }

    pub fn findings(self, cluster: &Cluster) -> Vec<String> {
        self.is_over.store(true, Relaxed);
        let (count, home, mut client) =
            (self.sender.join().unwrap(), &cluster.home, Client::new(&cluster.addresses, 0));
        home.await_sql(
            "SELECT correlation_id, state, error FROM open_tasks WHERE correlation_id LIKE 'Run-%' LIMIT 5",
            "",
        );
        let delivered = home.names("runs");
        let problem = |number| {
            let id = format!("Run-{number}");
            let status = eventually("a TSR", || client.call(&format!("GET /eagle/v2/tasks/{id}"), ""));
            let files: Vec<_> = delivered.iter().filter(|name| name.starts_with(&format!("{id}."))).collect();
            let entities = |name: &str| texts(&home.await_file(&format!("runs/{name}")), "entityId");
            // There is one for the run, one for each step and one for the sink.
            let is_sound = status.matches("status>SUCCESS<").count() == 6
                && matches!(files[..], [name] if entities(name) == format!("For{id} {id}"));
            (!is_sound).then(|| format!("{id} delivered {files:?}: {status}"))
        };
        let mut findings: Vec<String> = (0..count).filter_map(problem).collect();
        // A load that was applied a second time would have found its record unchanged.
        let repeated = "SELECT correlation_id || ' reports ' || report FROM tasks
                        WHERE correlation_id LIKE 'Run-%.load' AND report::json #>> '{changes,added}' <> '1'";
        findings.extend(home.sql(repeated).lines().map(str::to_owned));
        let tasks = home.sql("SELECT count(*) FROM tasks WHERE correlation_id LIKE 'Run-%'");
        findings.extend((tasks != (6 * count).to_string()).then(|| format!("{count} runs have {tasks} tasks")));
        println!("{count} runs of a workflow were started");
        findings
    }
}

#[test]
fn each_step_takes_effect_once_through_kills_at_each_commit_of_a_run() {
    let mut cluster = Cluster::start(3);
    let runs = Runs::start(&cluster);
    for (step, blow) in [
        ("Run accepted", Blow::KilledAfter),
        ("Run claimed", Blow::KilledAfter),
        ("Run saved", Blow::KilledBefore),
        ("Run saved", Blow::KilledAfter),
        ("ForRun finished", Blow::KilledAfter),
        ("Run finished", Blow::KilledBefore),
        ("Run finished", Blow::KilledAfter),
    ] {
        blow.strike(&mut cluster, step, || {});
    }
    assert_eq!(runs.findings(&cluster), [""; 0]);
}
