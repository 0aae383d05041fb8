//! Interprets an FTP server's replies. One code can have several meanings, so the text counts too.

use suppaftp::{FtpError, FtpResult};

use crate::delivery::transport::{Presence, network_fault};
use crate::queue::Fault;

/// Returns the text of the server's reply, or else that of the error.
fn reply_text(error: &FtpError) -> String {
    match error {
        FtpError::UnexpectedResponse(response) => String::from_utf8_lossy(&response.body).trim().to_owned(),
        other => other.to_string(),
    }
}

pub(super) fn code(error: &FtpError) -> Option<u32> {
    if let FtpError::UnexpectedResponse(response) = error { Some(response.status.code()) } else { None }
}

pub(super) fn fault(error: FtpError) -> Fault {
    match code(&error) {
        Some(421 | 530) if says_too_many_connections(&error) => Fault::Transient(format!(
            "the server said: {}. If it limits our connections, set max_connections",
            reply_text(&error).trim_end_matches('.')
        )),
        // 552 means that a quota is full. That is transient, because someone may clear it.
        Some(code @ 500..) if code != 552 => Fault::Permanent(format!("the server said: {}", reply_text(&error))),
        Some(_) => Fault::Transient(format!("the server said: {}", reply_text(&error))),
        None => network_fault(error),
    }
}

fn mentions(error: &FtpError, phrases: &[&str]) -> bool {
    let reply_text = reply_text(error).to_lowercase();
    phrases.iter().any(|phrase| reply_text.contains(phrase))
}

/// The text decides, because 530 is also the reply to a wrong password, and to too many wrong passwords.
fn says_too_many_connections(error: &FtpError) -> bool {
    mentions(error, &["too many", "maximum", "limit", "already connected", "already logged"])
        && !mentions(error, &["attempt", "failed", "failures", "incorrect", "password"])
}

/// Servers answer 550 both for a file that is missing and for one that we may not touch.
pub(super) fn says_missing(error: &FtpError) -> bool {
    let refusals = ["permission", "denied", "privilege", "not allowed", "not permitted", "forbidden"];
    code(error) == Some(550) && (mentions(error, &["no such file", "not found"]) || !mentions(error, &refusals))
}

/// Works out whether a file exists from the reply to a command that named it.
pub(super) fn presence<T>(answer: FtpResult<T>) -> Result<Presence, Fault> {
    match answer {
        Ok(_) => Ok(Presence::Present),
        Err(error) if says_missing(&error) => Ok(Presence::Absent),
        Err(error) if matches!(code(&error), None | Some(421)) => Err(fault(error)),
        Err(_) => Ok(Presence::Unknown),
    }
}

/// Some servers report an empty folder as an error.
pub(super) fn listed_lines(answer: FtpResult<Vec<String>>) -> Result<Vec<String>, Fault> {
    match answer {
        Err(error) if says_missing(&error) || code(&error) == Some(450) => Ok(Vec::new()),
        listed => listed.map_err(fault),
    }
}
