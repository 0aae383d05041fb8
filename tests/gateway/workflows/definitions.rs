use super::*;

#[test]
fn check_names_the_file_the_line_and_the_cause() {
    let step = |name: &str, more: &str| format!("[steps.{name}]\n{more}\n{EXTRACT}\n");
    let with = |parameters: &str| format!("\n[steps.a]\nparameters = {{ {parameters} }}");
    let extract = |more: &str| with(&format!("ActionType = 'EXTRACT', FeedType = 'PRICEEXTRACT', {more}"));
    let bad = [
        (
            step("z", "after = 'a'") + &step("a", "after = 'b'") + &step("b", "after = 'A'"),
            "line 4: the steps form a cycle: a after b after a",
        ),
        (
            step("prices", "") + &step("b", "after = ['price']"),
            "line 5: step b: after: there is no step price. Did you mean prices?",
        ),
        (step("a", "aftr = 'b'"), "line 2: aftr is unknown. Did you mean after?"),
        (step("a", "") + &step("A", ""), "line 4: the key \"A\" is given twice"),
        (step("'a/b'", ""), "line 1: step a/b: A name has"),
        ("[steps.a]\nexpect = 'x".into(), "line 2: "),
        ("calendar = 'nyse'".into(), "line 1: calendar: there is no calendars/nyse.toml"),
        ("# Nothing yet.".into(), "line 1: a workflow has from 1 to 200 tables"),
        ("[steps.a]\nexpect = 'a_{businessDate}'".into(), "line 1: step a: a step has either parameters"),
        ("[steps.a]\nexpect = 'a*'\nuntil = 06:00:00".into(), "line 2: step a: within says how long"),
        ("[steps.a]\nexpect = 'a_{businessDate:%H}'\nuntil = '6:00'".into(), "line 2: step a: \"%H\" is not a format"),
        ("[steps.a]\nexpect = 'a_{businessDate}'\nuntil = 6".into(), "line 3: until: write a time such as 06:00"),
        (
            "parameters = { BusinessDate = 'T' }\n".to_owned() + &step("a", ""),
            "line 1: parameters: every workflow takes",
        ),
        (extract("entityid = '{fund}'"), "line 3: step a: entityid: {fund} is unknown"),
        (extract("DistributionProfileName = 'nobody'"), "there is no nobody_profile.json"),
        (extract("efectivedate = 'T-1'"), "line 2: step a: The parameter \"efectivedate\" is unknown. Did you mean"),
        (extract("effectivedate = '{businessDate:%d/%m/%Y}'"), "line 2: step a: effectivedate is"),
        (
            with("ActionType = 'EXTRACT', FeedType = 'PRISEEXTRACT'"),
            "line 2: step a: FeedType \"PRISEEXTRACT\" is unknown",
        ),
        (with("ActionType = 'LOAD'"), "line 2: step a: WorkflowData is missing"),
        (with("ActionType = 'LOAD', WorkflowData = 'a.zip', Mapin = 'x'"), "line 2: step a: The parameter \"Mapin\""),
        (with("WorkflowName = 'w20'"), "line 2: step a: The workflow w20 would start itself"),
        (
            format!("[steps.a]\ninput = 'workflow'\n{LOAD}\n[steps.b]\ninput = 'a'\n{SEND}"),
            "line 4: step b: input: the step a has no result",
        ),
        (
            format!("files = 'a*'{}", with("REST = 'GET /eagle/v2/configurations'")),
            "line 2: step a: for a file in ndfa, the role submit",
        ),
        (
            format!("parameters.to = 'a'{}", extract("DistributionProfileJsonDefinition = '{\"a\": \"{to}\"}'")),
            "{to} cannot stand in JSON",
        ),
    ];
    let mut home = home_with(&[]).with("calendars/bad.toml", "weekend = 'Sat, Son'\nholidays = ['25/12/2026']");
    for (number, (text, _)) in bad.iter().enumerate() {
        home = home.with(&format!("workflows/w{number}.toml"), text);
    }
    let (succeeded, output) = home.run(&["check"]);
    assert!(!succeeded);
    for (number, (_, problem)) in bad.iter().enumerate() {
        let place = format!("/w{number}.toml: line ");
        assert!(output.lines().any(|line| line.contains(&place) && line.contains(problem)), "{problem}: {output}");
    }
    assert_has(&output, "bad.toml: line 1: weekend lists");
    assert_has(&output, "bad.toml: line 2: holidays: \"25/12/2026\" is not a date");
}

#[test]
fn a_reload_refuses_a_step_that_would_be_refused_and_the_running_definition_stays() {
    let report = format!("[steps.report]\n{EXTRACT}");
    let gateway = home_with(&[("report", &report)]).start();
    let home = gateway.home.clone().with("workflows/report.toml", report.replace("'CSV'", "'PDF'"));
    let (succeeded, output) = home.run(&["reload"]);
    assert!(!succeeded);
    assert_has(&output, "report.toml: line 1: step report: OutputFormat is \"PDF\"");
    gateway.run(start("OLD", "report", &[])).expect("NO_DATA");

    home.with("workflows/report.toml", report.replace("steps.report", "steps.new")).must(&["reload"]);
    assert_eq!(items(&gateway.run(start("NEW", "report", &[]))), "NEW NO_DATA, NEW.new NO_DATA");
}

#[test]
fn a_step_keeps_no_password_in_the_clear() {
    let sink =
        json!({"sink": "s", "type": "file", "cfg": {"location": "hidden", "file_name": "{businessDate}_{name}"}});
    let profile = json!({ "data_sinks": [sink] });
    let send = format!(
        "[steps.send]\ninput = 'workflow'\n[steps.send.parameters]\nWorkflowName = 'eagle_wrf_distribute'\n\
         DistributionProfileJsonDefinition = '''{profile:#}'''"
    );
    let home = home_with(&[("send", &send)]);
    assert_has(&home.must(&["check"]), "No problems");
    let gateway = home.start();
    let file = [("WorkflowData", "a.txt"), ("Data", "YQ=="), ("BusinessDate", "2026-03-02")];
    gateway.run(start("RUN", "send", &file)).expect("SUCCESS");
    assert_eq!(home.names("hidden"), ["20260302_a.txt"]);
    assert_eq!(home.sql("SELECT count(*) FROM task_inputs WHERE concat(job, request) LIKE '%hidden%'"), "0");
}
