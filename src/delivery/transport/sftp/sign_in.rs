//! Signs in to an SSH server with a key, a password or both, in the order that the server wants.

use ssh2::{Error, ErrorCode, KeyboardInteractivePrompt, MethodType, Prompt, Session};

use super::algorithms::{REINSTALL_HINT, SshAlgorithms};
use crate::delivery::transport::{Login, Server};
use crate::queue::Fault;

const UNREADABLE_KEY: ErrorCode = ErrorCode::Session(-16);
const NO_COMMON_SIGNATURE: ErrorCode = ErrorCode::Session(-17);
const KEY_REFUSED: ErrorCode = ErrorCode::Session(-18);
const WRONG_PASSPHRASE: ErrorCode = ErrorCode::Session(-48);

/// The key is listed twice, because a server may want it before or after the password.
const METHODS: [&str; 4] = ["publickey", "password", "keyboard-interactive", "publickey"];

pub(super) fn sign_in(
    session: &Session,
    server: &Server,
    login: &Login,
    algorithms: SshAlgorithms,
) -> Result<(), Fault> {
    let user = login.user.as_deref().unwrap_or_default();
    let (mut errors, mut is_password_sent) = (Vec::new(), false);
    // With only a key there is no choice of method, so skip the round trip that asks the server for its methods.
    let (methods, mut wanted) =
        if login.password.is_some() { (&METHODS[..], None) } else { (&METHODS[..1], Some(METHODS[0].to_owned())) };
    for &method in methods {
        let secret = if method == "publickey" { &login.private_key } else { &login.password };
        let Some(secret) = secret else { continue };
        let listed = wanted.take().map_or_else(|| session.auth_methods(user).map(str::to_owned), Ok);
        let outcome = match listed {
            Ok(listed) if !listed.split(',').any(|each| each == method) => {
                wanted = Some(listed);
                Ok(())
            }
            Ok(_) if method == "publickey" => offer_key(session, user, secret, login, algorithms),
            Ok(_) if method == "password" => session.userauth_password(user, secret),
            Ok(_) => session.userauth_keyboard_interactive(user, &mut PasswordPrompt(secret)),
            Err(error) => Err(error),
        };
        match outcome {
            _ if session.authenticated() => return Ok(()),
            // Servers hang up after a few refusals. That counts as permanent, because retrying a wrong password for an
            // hour would lock the account.
            Err(error) if is_connection_lost(&error) && is_password_sent => break,
            Err(error) if is_connection_lost(&error) => {
                return Err(Fault::Transient(format!("cannot sign in: {}", error.message())));
            }
            Err(error) => {
                is_password_sent |= method != "publickey";
                errors.push(error);
            }
            Ok(()) => {}
        }
    }
    let has = |code: ErrorCode| errors.iter().any(|error| error.code() == code);
    Err(Fault::Permanent(if has(UNREADABLE_KEY) || has(WRONG_PASSPHRASE) {
        unusable_key(session)
    } else if has(NO_COMMON_SIGNATURE) {
        format!("{server} takes no signature algorithm that our key may use. {}", algorithms.remedy(session))
    } else {
        let cause = match errors.last() {
            Some(error) => error.message().to_owned(),
            None => format!("it takes only {}", wanted.unwrap_or_default()),
        };
        let hint = match login.private_key.is_some() && algorithms == SshAlgorithms::Modern {
            true => ". If the server takes an RSA key only with SHA-1, which is weak, set legacy_algorithms to true",
            false => "",
        };
        format!(
            "{server} refused the sign-in of {user} ({cause}); check the password, or the key and its passphrase{hint}"
        )
    }))
}

fn offer_key(session: &Session, user: &str, key: &str, login: &Login, algorithms: SshAlgorithms) -> Result<(), Error> {
    let offer = || session.userauth_pubkey_memory(user, None, key, login.passphrase.as_deref());
    match offer() {
        // OpenSSH announces SHA-2 signatures even where it is set to take only SHA-1.
        Err(error) if error.code() == KEY_REFUSED && algorithms == SshAlgorithms::Legacy => {
            session.method_pref(MethodType::SignAlgo, "ssh-rsa").and_then(|()| offer())
        }
        outcome => outcome,
    }
}

/// A timeout counts too. If the connection is lost while libssh2 waits for the answer to a key, it reports the code of
/// a refusal, so the message is checked as well.
fn is_connection_lost(error: &Error) -> bool {
    matches!(error.code(), ErrorCode::Session(-7 | -9 | -13 | -30 | -43)) || error.message().starts_with("Waiting for")
}

fn unusable_key(session: &Session) -> String {
    let text = "private_key is not a private SSH key in OpenSSH or PEM form, or its passphrase is wrong";
    match session.supported_algs(MethodType::HostKey).is_ok_and(|kinds| kinds.contains(&"ssh-dss")) {
        true => text.into(),
        false => format!("{text}. If it is a DSA key, which this build lacks, {REINSTALL_HINT}"),
    }
}

/// Answers every keyboard-interactive prompt with the password.
struct PasswordPrompt<'a>(&'a str);

impl KeyboardInteractivePrompt for PasswordPrompt<'_> {
    fn prompt(&mut self, _: &str, _: &str, prompts: &[Prompt<'_>]) -> Vec<String> {
        prompts.iter().map(|_| self.0.to_owned()).collect()
    }
}
