use std::fs;

use super::*;

#[test]
fn a_dry_run_shows_records_failures_and_counts_and_stores_nothing() {
    let gateway = custodian_gateway(Home::new());
    let home = &gateway.home;
    load(&gateway, "FIRST", "positions_1.csv", positions([("F1", 1, 5), ("F1", 2, 5), ("F1", 3, 5)])).expect("SUCCESS");
    let all = "SELECT (SELECT string_agg(records::text, '' ORDER BY feed, key, seq) FROM records), (SELECT count(*) FROM journal),
                      (SELECT count(*) FROM version_blocks), (SELECT count(*) FROM failed_records)";
    let before = home.sql(all);
    let dry_run = |name: &str, content: String| {
        fs::write(home.path(name), content).unwrap();
        home.run(&["send", home.path(name).to_str().unwrap(), "--dry-run"])
    };

    let (is_good, output) =
        dry_run("positions_2.csv", positions([("F1", 1, 5), ("F1", 2, 6), ("F1", 4, 1), ("F2", 77, 1)]));
    assert!(!is_good);
    assert_has(&output, r#"Line 2: warehousePosition batchKey="F1^20260302^CUST" entityId="F1" cusip="S1""#);
    assert_has(&output, "Fails: positions_2.csv:5: No security");
    assert_has(&output, "stored nothing. The load would fail, and give: 1 added, 1 changed, 1 unchanged, 1 removed.");
    let (is_good, output) = dry_run("records.xml", RECORDS.into());
    assert!(is_good && output.contains("4 added"), "{output}");
    let (_, output) = dry_run("request.xml", small_load("NOT_RUN", &[]));
    assert_has(&output, "would give: no change");
    gateway.send(staged_load("STAGED", "positions_3.csv", &[("DryRun", "Y")])).refused(105, "needs the file in Data");

    // A dry run between two loads that share its commit.
    let lane = home.block_lane();
    for (id, more) in [("A", None), ("B", Some(("DryRun", "Y"))), ("C", None)] {
        gateway.send(small_load(id, more.as_slice())).accepted();
    }
    assert_eq!(home.sql(all), before);
    drop(lane);
    gateway.await_task("C").expect("SUCCESS");
    gateway.await_task("B").says(230, "1 added");
    assert_eq!(home.keys("genericEntity"), "A C F1 F2");
}

#[test]
fn a_new_mapping_loads_the_file_that_it_was_written_from() {
    let home = Home::new();
    let file = home.path("Holdings 2026-03-02.xlsx");
    fs::write(&file, fixture("libreoffice.xlsx")).unwrap();
    let new = ["mapping", "new", file.to_str().unwrap()];
    let output = home.must(&new);
    for part in
        [r#"files = "Holdings *""#, "\nbatch = true", r#"sheet = "Holdings""#, r#"# "Note" = "note"  # Société"#]
    {
        assert_has(&output, part);
    }
    assert_has(&home.run(&new).1, "there is already a mapping holdings");

    let gateway = home.start();
    gateway.load(&(entity("F1") + &entity("F2") + &securities(3)));
    home.must(&["send", file.to_str().unwrap(), "--wait"]);
    assert_eq!(home.keys("warehousePosition"), "F1^20260302^HOLDINGS F1^20260302^HOLDINGS F2^20260302^HOLDINGS");
    assert_has(&home.records("warehousePosition"), "<sharesParQuantity>1200.5</sharesParQuantity>");
}

#[test]
fn check_names_what_is_wrong_with_a_mapping() {
    let cases = [
        ("object = \"warehousePosition\"", "object = 'warehousePositon'", "Did you mean warehousePosition?"),
        ("batch = true", "bacth = true", "Did you mean batch?"),
        ("batch = true", "date_format = 'DD/MM/YYYY'", "date_format must give a day, a month and a year"),
        ("batch = true", "max_removed = 0.5", "write a share such as \"20%\""),
        ("batch = true", "extends = 'eagel'", "there is no mapping \"eagel\""),
        ("sourceName = \"CUST\"", "", "a batch is keyed by sourceName"),
        ("\"quantity\"", "'Quantity'", "write quantity, not Quantity"),
        ("\"quantity\"", "'cusip'", "cusip is filled twice"),
        ("\"quantity\"", "'net amount'", "is not the name of an element"),
        ("\"quantity\"", "{ feild = 'quantity' }", "Did you mean field?"),
    ];
    let home = Home::new().with("streams/bank.toml", "handler = 'load'\nmapping = 'absent'");
    let home = (cases.iter().enumerate()).fold(home, |home, (index, (good, bad, _))| {
        home.with(&format!("mappings/m{index}.toml"), MAPPING.replace(good, bad))
    });
    let (is_good, output) = home.run(&["check"]);
    assert!(!is_good);
    assert_has(&output, "there is no mapping absent");
    for (index, (_, _, problem)) in cases.iter().enumerate() {
        assert!(
            output.lines().any(|line| line.contains(&format!("m{index}.toml")) && line.contains(problem)),
            "{problem}: {output}"
        );
    }
}
