//! Consumers that are away, and nodes that stop.

use nix::sys::signal::Signal;
use serde_json::json;

use super::site::*;
use crate::support::*;

fn by_message(more: &[(&str, &str)]) -> serde_json::Value {
    let mut info_type = topic("faults", json!({"delivery": "message"}));
    more.iter().for_each(|(key, value)| info_type[key] = json!(value));
    info_type
}

#[test]
fn a_consumer_that_is_away_holds_up_nobody_and_then_gets_everything_in_order() {
    let site = Site::start(&[by_message(&[])], "delivery_timeout = '2s'");
    for (job, mood) in [("there", "200"), ("failing", "503"), ("missing", "404"), ("hanging", "hang")] {
        site.control(&format!("consumers/{job}/{mood}"));
        site.subscribe(job, "faults", json!({}));
    }
    let messages: Vec<String> = (0..20).map(|number| number.to_string()).collect();
    messages.chunks(2).for_each(|pair| site.publish("faults", json!(pair)));
    site.expect("there", &messages);
    for job in ["failing", "missing", "hanging"] {
        site.await_count(&format!("/calls/{job}"), 2);
        site.await_figures(job, &[("PendingObjects", 20), ("SentObjects", 0)]);
        site.control(&format!("consumers/{job}/200"));
    }
    for job in ["failing", "missing", "hanging"] {
        site.expect(job, &messages);
    }
}

#[test]
fn a_message_that_is_rejected_is_counted_and_the_next_one_is_sent() {
    let site = Site::start(&[by_message(&[])], "");
    site.subscribe("a", "faults", json!({}));
    site.publish("faults", json!(["1", "poison", "3"]));
    site.expect("a", &["1", "3"]);
    site.await_figures("a", &[("SentObjects", 2), ("DroppedObjects", 1), ("PendingObjects", 0)]);
    site.await_log("400 Bad Request");
}

#[test]
fn what_passes_the_size_of_the_backlog_is_dropped_from_its_old_end() {
    let site = Site::start(&[by_message(&[])], "max_backlog_size = 15");
    site.control("consumers/away/503");
    site.subscribe("away", "faults", json!({}));
    (0..10).for_each(|number| site.publish("faults", json!([number.to_string()])));
    site.await_figures("away", &[("DroppedObjects", 7), ("PendingObjects", 3)]);
    assert_eq!(site.home.sql("SELECT count(*) FROM producer_batches"), "3");
    site.control("consumers/away/200");
    site.expect("away", &["7", "8", "9"]);
}

#[test]
fn what_passes_the_age_of_the_backlog_or_loses_its_job_is_counted() {
    let site = Site::start(&[by_message(&[])], "");
    site.control("consumers/away/503");
    site.subscribe("away", "faults", json!({}));
    site.publish("faults", json!(["1", "2"]));
    site.await_figures("away", &[("PendingObjects", 2)]);
    site.home.sql("UPDATE producer_batches SET stored_at = now() - interval '25 hours'");
    site.publish("faults", json!(["3"]));
    site.await_figures("away", &[("DroppedObjects", 2), ("PendingObjects", 1)]);
    site.unsubscribe("away");
    site.await_figures("faults", &[("DiscardedObjects", 1)]);
    site.home.await_sql("SELECT count(*) FROM producer_batches", "0");
}

#[test]
fn discard_mode_stores_nothing_and_counts_what_a_consumer_misses() {
    let site = Site::start(&[by_message(&[("onUnavailable", "discard")])], "");
    site.control("consumers/a/503");
    site.subscribe("a", "faults", json!({}));
    site.publish("faults", json!(vec!["missed"; 1_000]));
    site.await_figures("a", &[("DroppedObjects", 1_000), ("PendingObjects", 0)]);
    assert_eq!(site.count("/calls/a"), 3);
    site.control("consumers/a/200");
    site.publish("faults", json!(["1", "2"]));
    site.expect("a", &["1", "2"]);
    site.await_figures("a", &[("ReceivedObjects", 1_002), ("SentObjects", 2)]);
    assert_eq!(site.home.sql("SELECT pg_relation_size('producer_batches')"), "0");
}

#[test]
fn a_restart_loses_nothing_and_a_clean_one_repeats_nothing() {
    let mut site = Site::start(&[by_message(&[])], "");
    site.control("consumers/away/503");
    site.subscribe("away", "faults", json!({}));
    site.subscribe("there", "faults", json!({}));
    site.publish("faults", json!(["1", "2"]));
    site.await_figures("there", &[("SentObjects", 2)]);
    site.stop_node("faults", json!(["in flight"]));
    site.start_node();
    site.await_figures("there", &[("SentObjects", 3)]);

    // The router must not hand the next messages to the poll of a dead process.
    site.await_count("/router/faults/open", 1);
    site.nodes.remove(0).end_with(Signal::SIGKILL);
    site.publish("faults", json!([]));
    site.start_node();
    site.control("consumers/away/200");
    site.publish("faults", json!(["4"]));
    site.expect("away", &["1", "2", "in flight", "4"]);
    site.expect("there", &["1", "2", "in flight", "4"]);
}

#[test]
fn two_nodes_are_one_producer_and_hand_over() {
    let mut site = Site::start(&[by_message(&[])], "");
    // The first node runs the private Postgres, and stays. The second leads once the first has lost the lock.
    let second = site.home.start_with(&[("EAGLEGATE_PRODUCER", "{listen = '127.0.0.2'}")]);
    site.nodes.push(second);
    site.subscribe("a", "faults", json!({}));
    site.publish("faults", json!(["1"]));
    site.await_figures("a", &[("SentObjects", 1)]);
    site.await_count("/router/faults/open", 1);
    assert_eq!([site.count("/router/faults/most_open"), site.count("/ics/registrations")], [1, 1]);

    site.home.sql("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE objid = 'producer_jobs'::regclass");
    site.await_log("has lost the database");
    eventually("the second node to lead", || site.nodes[1].log().contains("registered with ICS").then_some(()));
    // One of these answers the poll that the first node still has in flight.
    site.publish("faults", json!(["next"]));
    site.publish("faults", json!(["next"]));
    site.await_figures("a", &[("SentObjects", 3), ("DroppedObjects", 0)]);
    site.expect("a", &["1", "next", "next"]);
    assert_eq!(site.seen("/ics/producers").as_object().unwrap().len(), 1);
    assert!(site.home.path("logs/eaglegate-2.log").exists());
    site.nodes.reverse();
}

#[test]
fn nothing_is_polled_until_the_last_batch_is_stored() {
    let site = Site::start(&[by_message(&[])], "");
    site.subscribe("a", "faults", json!({}));
    site.await_count("/router/faults/open", 1);
    site.home.sql("ALTER TABLE producer_batches ADD CONSTRAINT disk_is_full CHECK (false)");
    site.publish("faults", json!(["1"]));
    site.publish("faults", json!(["2"]));
    site.await_log("disk_is_full");
    assert_eq!(site.count("/router/faults/polls"), 1);
    site.home.sql("ALTER TABLE producer_batches DROP CONSTRAINT disk_is_full");
    site.expect("a", &["1", "2"]);
}
