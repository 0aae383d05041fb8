use super::*;

const SUCCEEDED: &str = "# SUCCESS, #.load SUCCESS, #.report SUCCESS, #.send SUCCESS, #.keep SUCCESS";

fn relay() -> String {
    format!(
        "[steps.send]\ninput = 'report'\n{SEND}\n[steps.load]\ninput = 'workflow'\n{LOAD}\n\
         [steps.report]\nafter = 'load'\n{EXTRACT}\n[steps.keep]\ninput = 'workflow'\n{SEND}"
    )
}

#[test]
fn steps_pass_on_the_workflows_file_and_each_others_results() {
    let gateway = home_with(&[("relay", &relay())]).start();
    // The second file is too large for the database.
    for (id, count) in [("SMALL", 1), ("LARGE", 4_000)] {
        let content = data(&(0..count).map(|number| entity(&format!("{id}_ENTITY_{number:09}"))).collect::<String>());
        let status = gateway.run(envelope(&start_with_file(id, "Relay", &format!("{id}.xml"), &content)));
        assert_eq!(items(&status), SUCCEEDED.replace('#', id));
        assert_eq!(gateway.home.await_file(&format!("desk/{id}.xml")), content);
        let report = gateway.home.await_file(&format!("desk/{}", status.text("extractFileName")));
        assert_has(&report, &format!("{id}_ENTITY_000000000"));
        assert_eq!(gateway.home.must(&["result", &format!("{id}.report")]), report);
    }
    // A step is a task like any other.
    assert_has(&gateway.home.must(&["undo", "SMALL.load", "--wait"]), "1 removed");
}

#[test]
fn a_run_waits_for_its_staged_file_and_keeps_the_definition_that_it_began_with() {
    let home = home_with(&[("relay", &relay())]);
    let gateway = home.start();
    gateway.send(start("RUN", "relay", &[("WorkflowData", "late.xml"), ("ReplyDeliveryMethod", "FILE")])).accepted();
    std::fs::remove_file(home.path("workflows/relay.toml")).unwrap();
    home.must(&["reload"]);
    gateway.send(start("NEXT", "relay", &[])).refused(102, "relay");
    home.put("cmw/in/late.xml", data(&entity("E1")));
    assert_eq!(items(&home.reply("RUN_TSR")), SUCCEEDED.replace('#', "RUN"));
}

#[test]
fn a_failure_stops_only_the_steps_after_it_and_a_retry_goes_on_from_there() {
    let gateway = home_with(&[("relay", &relay())]).start();
    let status = gateway.run(start_with_file("RUN", "relay", "p.xml", &data(&position("F1", "S1", 1))));
    assert_eq!(items(&status), "RUN FAILED, RUN.load FAILED, RUN.report FAILED, RUN.send FAILED, RUN.keep SUCCESS");
    status.says(600, "The step load failed. 1 of 1 records").says(601, "because the step load did not succeed");
    assert_has(&gateway.home.run(&["retry", "RUN.load"]).1, "is a step of RUN; retry that");

    gateway.load(&(entity("F1") + &security("S1", "")));
    // A second delivery of p.xml would fail, since the file exists.
    assert_eq!(items(&gateway.retry("RUN")), SUCCEEDED.replace('#', "RUN"));
    assert_eq!(gateway.home.names("desk").len(), 2);
}

#[test]
fn no_data_fails_a_run_only_where_data_is_needed_and_a_retry_extracts_again() {
    let lenient = format!("[steps.report]\n{EXTRACT}\n[steps.send]\ninput = 'report'\n{SEND}");
    let gateway = home_with(&[("lenient", &lenient), ("strict", &format!("{lenient}\nneeds_data = true"))]).start();
    assert_eq!(items(&gateway.run(start("A", "lenient", &[]))), "A NO_DATA, A.report NO_DATA, A.send NO_DATA");
    let status = gateway.run(start("B", "strict", &[])).says(602, "The step report had no data, and needs some");
    assert_eq!(items(&status), "B FAILED, B.report NO_DATA, B.send FAILED");
    gateway.load(&entity("E1"));
    assert_eq!(items(&gateway.retry("B")), "B SUCCESS, B.report SUCCESS, B.send SUCCESS");
}

#[test]
fn steps_have_the_senders_rights_and_its_parameters_stay_text() {
    let report = "[parameters]\nfund = { example = 'F1' }\ntag = 'daily'\n[steps.report.parameters]\n\
                  ActionType = 'EXTRACT'\nFeedType = 'ENTITYEXTRACT'\nentityid = '{fund}'\nExtractNamePattern = 'x{tag}'";
    let gateway =
        home_with(&[("report", report), ("relay", &format!("[steps.load]\ninput = 'workflow'\n{LOAD}"))]).start();
    gateway.load(&(entity("F1") + &entity("F2")));
    let name = |tag| gateway.run(start("R_{GUID}", "report", &[("fund", "F2"), ("tag", tag)])).text("extractFileName");
    assert_has(&name(""), ".report_xdaily_1_");
    assert_has(&name("{fund}"), ".report_x{fund}_1_");
    let refused = |more: &[(&str, &str)], code, part| _ = gateway.send(start("NO", "report", more)).refused(code, part);
    refused(&[("fund", "F1"), ("tag", "/../a")], 105, "Step report: ExtractNamePattern");
    refused(&[], 104, "fund is missing");
    refused(&[("fund", "F1"), ("tagg", "a")], 106, "Did you mean tag?");
    refused(&[("fund", "F1"), ("WorkflowData", "a.xml")], 105, "takes no file");

    let loader = gateway.add_user("loader", "load");
    let denied = Answer::of(gateway.soap_as(loader, start("NO", "report", &[("fund", "F1")])));
    denied.fault(403, "the role load may not extract");
    Answer::of(gateway.soap_as(loader, start_with_file("YES", "relay", "e.xml", &data(&entity("E"))))).accepted();
    gateway.await_task("YES").expect("SUCCESS");
    assert_eq!(gateway.home.sql("SELECT owner FROM tasks WHERE correlation_id = 'YES.load'"), "loader");
}

#[test]
fn a_step_can_be_a_workflow_and_have_its_own_tsr() {
    let outer = format!(
        "[steps.report]\n{EXTRACT}\n[steps.inner]\ninput = 'report'\n\
         parameters = {{ WorkflowName = 'pass', ReplyDeliveryMethod = 'FILE' }}"
    );
    let gateway =
        home_with(&[("outer", &outer), ("pass", &format!("[steps.send]\ninput = 'workflow'\n{SEND}"))]).start();
    gateway.load(&entity("E1"));
    let status = gateway.run(start("R", "outer", &[]));
    assert_eq!(items(&status), "R SUCCESS, R.report SUCCESS, R.inner SUCCESS, R.inner.send SUCCESS");
    assert_eq!(gateway.home.names("desk"), [status.text("extractFileName")]);
    assert_eq!(items(&gateway.home.reply("R.inner_TSR")), "R.inner SUCCESS, R.inner.send SUCCESS");
}

#[test]
fn a_step_whose_id_is_taken_fails_its_run() {
    let gateway = home_with(&[("report", &format!("[steps.report]\n{EXTRACT}"))]).start();
    gateway.run(small_load("RUN.report", &[])).expect("SUCCESS");
    gateway.run(start("RUN", "report", &[])).expect("FAILED").says(1, "Another task has the correlationId RUN.report");
}

#[test]
fn dropped_files_are_loaded_in_their_order() {
    let home = home_with(&[("names", &format!("files = 'name_*'\n[steps.load]\ninput = 'workflow'\n{LOAD}"))]);
    for number in 10..50 {
        let renamed = security("S1", &format!("<issueName>{number}</issueName>"));
        home.put(&format!("in/RAW/eagle_ml-2-0_default_cm_ndfa/incoming/name_{number}.xml"), data(&renamed));
    }
    let _gateway = home.start();
    home.await_sql("SELECT count(*) FROM tasks WHERE state = 'succeeded' AND stream = 'eaglegate_workflow'", "40");
    let order = "SELECT string_agg(substr(correlation_id, 6, 2), ' ' ORDER BY turn) FROM tasks WHERE turn IS NOT NULL";
    assert_eq!(home.sql(order), (10..50).map(|number| number.to_string()).collect::<Vec<_>>().join(" "));
    assert_has(&home.records("genericSMF"), "<issueName>49<");
}
