use std::process::Command;

use super::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn an_operator_works_the_console_in_chromium() {
    let escaped = MARKUP.replace('<', "&lt;");
    let home = Home::impatient(1).with("a & <b>.zip", zip(&[("r.xml", RECORDS)]));
    home.profile("two", &[folder_sink("good"), folder_sink("blocked")]);
    home.put(&format!("blocked/{MARKUP}.txt"), "in the way");
    let gateway = home.start();
    gateway.run(distribute(&escaped, &format!("{escaped}.txt"), b"news", named("two"))).expect("FAILED");
    std::fs::remove_file(home.center(&format!("blocked/{MARKUP}.txt"))).unwrap();
    for id in ["P1", "P2"] {
        gateway.run(failing_load(id, "NEW_FUND")).expect("FAILED");
    }
    // Debian's packages are installed for Debian's Python.
    let mut browser = Command::new("target/python/bin/python");
    browser
        .args(["tests/clients/console_browser.py", &gateway.admin_url, ADMIN.0, ADMIN.1])
        .arg(home.path("a & <b>.zip"));
    let output = browser.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(home.await_file(&format!("blocked/{MARKUP}.txt")), "news");
    assert_eq!(home.sql("SELECT count(*) FROM paused_streams"), "0");
}

#[test]
fn a_task_page_has_all_failed_records_and_no_secret() {
    let gateway = Gateway::start();
    let positions: String = (0..2_100).map(|index| position(&format!("=F{index}"), "S1", 1)).collect();
    gateway.run(inline_load("MANY", "=p.xml", data(&positions).as_bytes(), &[])).expect("FAILED");
    let last_page = gateway.page(ADMIN, "/console/tasks/MANY?after=0.2050");
    assert!(last_page.body.contains("=F2099") && !last_page.body.contains("rel=\"next\""), "{}", last_page.body);
    assert_has(&gateway.page(ADMIN, "/console/tasks/MANY").body, "?after=0.50#failures");
    assert_has(last_page.header("content-security-policy"), "default-src 'none'");
    let download = gateway.get("/eagle/v2/tasks/MANY/failures?format=csv").body;
    let rows: Vec<_> = csv::Reader::from_reader(download.as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[2_099][0], &rows[2_099][1]), (2_100, "'=p.xml", "2100"));

    let profile = json!({"data_sinks": [folder_sink("hush")]}).to_string();
    gateway.home.must(&["pause", WORKFLOWS]);
    gateway.send(distribute("INLINE", "f.txt", b"hush", inline(&profile))).accepted();
    let page = gateway.page(ADMIN, "/console/tasks/INLINE").body;
    assert!(page.contains("(secret)") && !page.contains("hush") && !page.contains(&base64(b"hush")), "{page}");
}
