//! One SMTP connection, which is encrypted and signed in before it carries a mail.

use std::io::Read;

use lettre::Message;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{CertificateStore, SmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::ClientId;

use super::{MailSettings, TlsMode};
use crate::delivery::transport::{IfExists, Login, MessageIds, Notice, Published, TIMEOUT, Transport, network_fault};
use crate::queue::Fault;

pub(super) struct Session {
    smtp: SmtpConnection,
    settings: MailSettings,
    next_ids: MessageIds,
}

pub(super) fn connect(settings: &MailSettings) -> Result<Session, Fault> {
    let MailSettings { server, tls_mode, tls, login, .. } = settings;
    let fault = |error| fault(settings, error);
    // lettre takes no verifier of ours. So it accepts any certificate whose key the server proves to have, and we check
    // that certificate before anything but the greeting is sent.
    let unchecked = TlsParameters::builder(server.host.clone()).certificate_store(CertificateStore::None);
    let unchecked = unchecked.dangerous_accept_invalid_certs(true).dangerous_accept_invalid_hostnames(true);
    let (unchecked, hello) = (unchecked.build().map_err(fault)?, ClientId::default());
    let implicit = (*tls_mode == TlsMode::Implicit).then_some(&unchecked);
    let smtp = SmtpConnection::connect((server.host.as_str(), server.port), Some(TIMEOUT), &hello, implicit, None);
    let mut smtp = smtp.map_err(fault)?;
    if *tls_mode == TlsMode::Explicit {
        if !smtp.can_starttls() {
            return Err(Fault::Permanent(format!(
                "{server} offers no STARTTLS. To send in the clear, set tls to false"
            )));
        }
        smtp.starttls(&unchecked, &hello).map_err(fault)?;
    }
    if *tls_mode != TlsMode::Off {
        tls.verify(&server.host, smtp.certificate_chain().map_err(fault)?)?;
    }
    if let Login { user: Some(user), password: Some(password), .. } = login {
        let signed_in = smtp.auth(DEFAULT_MECHANISMS, &Credentials::new(user.clone(), password.clone()));
        signed_in.map_err(|error| match fault(error) {
            Fault::Permanent(text) => {
                Fault::Permanent(format!("{text}. Check the credentials that are set for it here"))
            }
            other => other,
        })?;
    }
    Ok(Session { smtp, settings: settings.clone(), next_ids: MessageIds::default() })
}

/// A reply in the 500s is permanent, and so is a request that this server cannot take.
fn fault(settings: &MailSettings, error: Error) -> Fault {
    let text = format!("the mail server {}: {:.300}", settings.server, error.to_string());
    if error.is_permanent() || error.is_client() {
        Fault::Permanent(text)
    } else {
        network_fault(anyhow::anyhow!(text))
    }
}

impl Session {
    /// Succeeds only if the server has taken the mail for every recipient.
    fn send(&mut self, mail: anyhow::Result<Message>) -> Result<(), Fault> {
        let mail = mail.map_err(|problem| Fault::Permanent(format!("the mail cannot be made: {problem}")))?;
        self.smtp.send(mail.envelope(), &mail.formatted()).map(drop).map_err(|error| fault(&self.settings, error))
    }
}

impl Transport for Session {
    fn upload(&mut self, name: &str, content: &mut dyn Read, _: IfExists) -> Result<Published, Fault> {
        let (limit, mut file) = (self.settings.max_size, Vec::new());
        if content.take(limit.0 + 1).read_to_end(&mut file)? as u64 > limit.0 {
            return Err(Fault::Permanent(format!(
                "the file is larger than the sink's max_size of {limit}. Compress it, or send it another way"
            )));
        }
        let ids = std::mem::take(&mut self.next_ids);
        self.send(self.settings.with_file(name, file, &ids)).map(|()| Published::Done)
    }

    fn label_next_message(&mut self, ids: MessageIds) {
        self.next_ids = ids;
    }

    fn send_notice(&mut self, notice: &Notice) -> Result<(), Fault> {
        self.send(self.settings.with_notice(notice))
    }

    fn is_reusable(&self) -> bool {
        !self.smtp.has_broken()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.smtp.abort();
    }
}
