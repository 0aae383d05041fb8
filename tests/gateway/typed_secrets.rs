//! Secrets that are typed at a terminal.

use std::fs::File;
use std::io::{Read, Write};

use crate::support::*;

/// Runs a command on a terminal, types each answer after its prompt, and returns all that the terminal showed.
fn at_a_terminal(home: &Home, arguments: &[&str], dialogue: &[(&str, &str)]) -> String {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let (mut screen, device) = (File::from(terminal.master), || terminal.slave.try_clone().unwrap());
    let mut child = home.command(arguments).stdin(device()).stdout(device()).stderr(device()).spawn().unwrap();
    // Other tests' processes may inherit the terminal, so its end is marked and not waited for.
    let mut marker = File::from(terminal.slave);
    let ended = std::thread::spawn(move || child.wait().and_then(|_| marker.write_all(b"THE END")).map(|()| marker));
    let mut shown = Vec::new();
    for (prompt, answer) in dialogue.iter().chain(&[("THE END", "")]) {
        while !shown.ends_with(prompt.as_bytes()) {
            assert!(!shown.ends_with(b"THE END"), "{}", String::from_utf8_lossy(&shown));
            let mut byte = [0];
            screen.read_exact(&mut byte).unwrap();
            shown.extend(byte);
        }
        screen.write_all(answer.as_bytes()).unwrap();
    }
    ended.join().unwrap().unwrap();
    String::from_utf8(shown).unwrap()
}

#[test]
fn no_secret_is_shown_or_taken_as_a_flag() {
    let gateway = Gateway::start();
    let home = &gateway.home;
    let add = ["user", "add", "ann", "--role", "read", "--password-stdin"];
    let cases: [(&[&str], &[_], &str); 4] = [
        (&add, &[("Password: ", "hush\n"), ("again: ", "hash\n")], "the two passwords differ"),
        (&add, &[("Password: ", "hush\n"), ("again: ", "hush\n")], "ann has the role read"),
        (&["streams", "--user", "ann"], &[("Password of ann: ", "hush\n")], "eaglegate_deliver"),
        (&["credentials", "set", "a/b"], &[("not shown:", "{\"password\":\n\"hush\"}\n\x04")], "Saved a/b"),
    ];
    for (arguments, dialogue, outcome) in cases {
        let shown = at_a_terminal(home, arguments, dialogue);
        assert!(shown.contains(outcome) && !shown.contains("hush"), "{shown}");
    }
    let (succeeded, output) = home.run(&["streams", "--user", "ann", "--password", "hush"]);
    assert!(!succeeded && output.contains("set EAGLEGATE_PASSWORD instead"), "{output}");
}
