use serde_json::json;

use super::site::*;

#[test]
fn a_missing_topic_is_tried_again_and_instant_empty_replies_are_paced() {
    let instant = json!({"id": "instant", "dmaapTopicUrl": "events/instant/group/1?timeout=0&limit=100"});
    let mut site = Site::prepare(&[topic("late", json!({})), instant], "", false);
    site.publish_raw("instant", "");
    site.start_node();
    site.subscribe("a", "late", json!({}));
    site.await_count("/router/late/polls", 2);
    site.publish("late", json!(["at last"]));
    site.expect("a", &[r#"["at last"]"#]);
    assert_eq!(site.seen("/router/instant/throttled"), 0);
    assert_eq!(site.seen("/router/instant/query"), json!({"timeout": "0", "limit": "100"}));
    assert_eq!(site.seen("/router/late/query"), json!({"timeout": "15000"}));
    assert_eq!(site.seen("/router/late/sign_in"), "Basic cmVhZGVyOmh1c2g=");
    site.await_log("404 Not Found");
    assert!(!site.nodes[0].log().contains("hush"));
}

#[test]
fn the_whole_messages_of_a_broken_reply_are_kept_and_other_topics_go_on() {
    let names = ["cut", "huge", "html", "long"];
    let site =
        Site::start(&names.map(|name| topic(name, json!({"delivery": "message"}))), "max_message_size = '1 KiB'");
    names.iter().for_each(|name| site.subscribe(&format!("{name}_job"), name, json!({})));
    site.publish_raw("cut?cut=true", r#"["1", "2", "thr"#);
    site.publish("huge", json!(["1", "2", "x".repeat(2_000_000)]));
    site.publish_raw("html", "<html>Welcome</html>");
    let many: Vec<String> = (0..100).map(|number| format!("{number:é>300}")).collect();
    site.publish("long", json!(many));
    site.expect("long_job", &many);
    for (name, expected) in [("cut", &["1", "2", "on"][..]), ("huge", &["1", "2", "on"]), ("html", &["on"])] {
        site.publish(name, json!(["on"]));
        site.expect(&format!("{name}_job"), expected);
        site.await_figures(name, &[("BrokenReplies", 1)]);
    }
    site.await_figures("long", &[("BrokenReplies", 0)]);
    site.await_log("max_message_size");
}

#[test]
fn types_with_one_url_share_its_polls() {
    let twin = json!({"id": "twin", "dmaapTopicUrl": "events/faults/group/1", "delivery": "message"});
    let site = Site::start(&[topic("faults", json!({})), twin], "");
    site.subscribe("a", "faults", json!({}));
    site.subscribe("b", "twin", json!({}));
    site.publish("faults", json!(["1"]));
    site.expect("a", &[r#"["1"]"#]);
    site.expect("b", &["1"]);
    assert_eq!(site.count("/router/faults/most_open"), 1);
}
