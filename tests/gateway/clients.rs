use std::process::Command;

use crate::support::*;

#[test]
fn a_client_generated_by_zeep_runs_all_operations() {
    let gateway = Gateway::start();
    // Debian's packages are installed for Debian's Python.
    let output = Command::new("/usr/bin/python3")
        .args(["tests/clients/zeep_client.py", &gateway.url, ADMIN.0, ADMIN.1])
        .output()
        .unwrap();
    let expected =
        ["11", "12"].map(|version| format!("EagleMLSoap{version}Port False\nSUCCESS 4\nSUCCESS\n1\n")).concat();
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{}", String::from_utf8_lossy(&output.stderr));
}
