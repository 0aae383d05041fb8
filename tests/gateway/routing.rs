use crate::support::*;

#[test]
fn a_refusal_lists_every_problem_and_leaves_the_id_free() {
    let gateway = Gateway::start();
    let bad = [("workflowdata", "../a.zip"), ("SendNotification", "SOMETIMES"), ("DeliveryMethod", "PIGEON")];
    let answer = gateway.send(rtr("R", &[&[("WorkflowName", "eagle_wrf_generic_load")][..], &bad].concat()));
    let answer = answer.refused(105, "write WorkflowData, not workflowdata").says(105, "parent folder");
    answer.says(105, "ALWAYS, NEVER, ONFAILURE").says(105, "FILE, FTP");

    let refusals = [
        (
            small_load("R", &[("StreamName", "eagle_ml-2-0_default_cm_execwfl")]),
            101,
            "Did you mean eagle_ml-2-0_default_cm_execwkfl?",
        ),
        (small_load("R", &[("StreamName", "eaglegate_notify")]), 101, "not a stream"),
        (rtr("R", &[("WorkflowName", "eagle_wrf_other")]), 102, "eagle_wrf_generic_load"),
        (rtr("R", &[("ActionType", "STAR")]), 103, "STAR is not offered"),
        (rtr("R", &[("ActionType", "EXECUTE")]), 104, "WorkflowName is missing"),
        (rtr("R", &[("ActionType", "LOAD"), ("Data", "AAAA")]), 104, "WorkflowData is missing"),
        (small_load("R", &[("WorkflowData", "other.xml")]), 105, "more than once"),
        (small_load("R", &[("Data", "AAAA")]), 105, "one Data parameter"),
        (small_load("", &[]), 100, "correlationId is missing"),
        (small_load("a/b", &[]), 100, "must not hold /"),
        (small_load("a&#9;b", &[]), 100, "control character"),
        (small_load(&"é".repeat(101), &[]), 100, "200 bytes"),
    ];
    for (message, code, cause) in refusals {
        gateway.send(message).refused(code, cause);
    }
    gateway
        .run(small_load("R", &[("LocalFileFoldr", "x")]))
        .expect("SUCCESS")
        .says(106, "Did you mean LocalFileFolder?");
    assert_eq!(gateway.home.sql("SELECT count(*) FROM tasks"), "1");
}

#[test]
fn messages_reach_the_stream_that_they_name() {
    let custom = "handler = 'workflow'\nignored_parameters = ['Comment']";
    let gateway = Home::new().with("streams/night.toml", custom).start();
    let stream_of = |message: String| gateway.run(message).expect("SUCCESS").text("taskName");
    assert_eq!(stream_of(small_load("A", &[])), "eagle_ml-2-0_default_cm_execwkfl");
    assert_eq!(stream_of(small_load("B", &[("StreamName", "night")])), "night");
    assert_eq!(stream_of(with_header(&small_load("C", &[]), "<sendTo>http://x/y/night/</sendTo>")), "night");
    let by_file_name = [
        ("StreamName", "eagle_ml-2-0_default_in_xml_smf_generic"),
        ("FileName", "r.xml"),
        ("Data", &base64(RECORDS.as_bytes())),
    ];
    assert_eq!(stream_of(rtr("D", &by_file_name)), "eagle_ml-2-0_default_in_xml");
    assert!(gateway.run(small_load("E", &[("StreamName", "night"), ("Comment", "x")])).all("reason").is_empty());
}

#[test]
fn only_a_strict_stream_refuses_a_repeated_message_id() {
    let gateway = Home::new().with("streams/strict.toml", "handler = 'control'\nstrict_ids = true").start();
    let message = |id: &str, stream: &str, message_id: &str| {
        with_header(&small_load(id, &[]), &format!("<messageId>{message_id}</messageId><sendTo>x/{stream}</sendTo>"))
    };
    gateway.send(message("A", "", "M")).accepted();
    gateway.send(message("B", "", "M")).accepted();
    gateway.send(message("C", "strict", "M")).accepted();
    gateway.send(message("D", "strict", "M")).refused(1, "messageId M on strict");
    gateway.send(message("D", "strict", "N")).accepted();
}

#[test]
fn of_racing_twins_on_two_nodes_exactly_one_is_accepted() {
    let home = Home::new().with("streams/eagle_ml-2-0_default_cm_execwkfl.toml", "strict_ids = true");
    let nodes = [home.start(), home.start()];
    let accepted = |node: &Gateway, thread: usize| {
        let messages = (0..20).map(|index| match index % 2 {
            0 => small_load(&format!("TWIN{index}"), &[]),
            _ => with_header(
                &small_load(&format!("OWN{index}_{thread}"), &[]),
                &format!("<messageId>{index}</messageId>"),
            ),
        });
        let replies =
            messages.map(|message| node.soap(message).send().unwrap().error_for_status().unwrap().text().unwrap());
        replies.filter(|reply| reply.contains("isNegative>false")).count()
    };
    let total: usize = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8)
            .map(|thread| (thread, &nodes[thread % 2]))
            .map(|(thread, node)| scope.spawn(move || accepted(node, thread)))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!(total, 20);
    home.await_sql("SELECT count(*) FROM tasks WHERE state = 'succeeded'", "20");
}
