//! Reads secrets from standard input. A terminal is asked for them, and does not show what is typed.

use std::io::{self, IsTerminal, stdin};

use anyhow::ensure;
use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};

pub(super) fn line(prompt: &str) -> io::Result<String> {
    let line = without_echo(prompt, || stdin().lines().next().transpose())?.unwrap_or_default();
    Ok(line.trim_start_matches('\u{feff}').into())
}

pub(super) fn all_lines(prompt: &str) -> io::Result<String> {
    without_echo(prompt, || io::read_to_string(stdin()))
}

/// Reads a new password. A terminal is asked twice, because a typing error cannot be seen.
pub(super) fn new_password() -> anyhow::Result<String> {
    let password = line("Password: ")?;
    ensure!(!stdin().is_terminal() || line("The same again: ")? == password, "the two passwords differ");
    Ok(password)
}

fn without_echo<T>(prompt: &str, read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    if !stdin().is_terminal() {
        return read();
    }
    let shown = tcgetattr(stdin())?;
    let mut hidden = shown.clone();
    hidden.local_flags.remove(LocalFlags::ECHO);
    hidden.local_flags.insert(LocalFlags::ECHONL);
    tcsetattr(stdin(), SetArg::TCSANOW, &hidden)?;
    eprint!("{prompt}");
    let typed = read();
    tcsetattr(stdin(), SetArg::TCSANOW, &shown)?;
    typed
}
