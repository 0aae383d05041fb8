//! Reads a claimed file and offers it to the gateway.

use std::fmt::Display;
use std::io::{self, BufRead};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chrono::NaiveDate;
use tokio::task::spawn_blocking;

use super::Inbox;
use super::claim::{Claim, Secrets};
use crate::formats::archive::{self, Format};
use crate::formats::data_file;
use crate::formats::eagleml::{Acknowledgement, Code, Kind, Message, Parameter, Reason};
use crate::formats::soap::{Envelope, Request};
use crate::formats::xml::{Cause, Reader};
use crate::gateway::{Denied, Dropped, Submission};
use crate::platform::arrivals::{self, Found};
use crate::platform::payloads::Spool;
use crate::platform::supervisor::catch_blocking_panic;
use crate::workflows::load;
use crate::workflows::streams::{Handler, NDFA};

/// By Eagle's convention, an archive is loaded only if its name holds this text, or if a mapping is for it.
const ARCHIVE_MARK: &str = "EAGLE_ML";
/// The records of a file with this text in its name are deleted.
const DELETE_MARK: &str = "EAGLEML_DELETE";

enum Parsed {
    Message(Box<Message>, Spool),
    Refused(Reason, Secrets),
    /// Another file took this name just before the claim, and that file is still being written.
    Unfinished,
}

impl Inbox {
    /// Returns false if the file has to wait.
    pub(super) async fn offer(self: &Arc<Self>, claim: Claim) -> anyhow::Result<bool> {
        self.offer_all(vec![claim]).await?.remove(0)
    }

    /// Offers the files in their order, with shared commits. Returns true for each file that is taken, and false for
    /// each that has to wait.
    pub(super) async fn offer_all(self: &Arc<Self>, claims: Vec<Claim>) -> anyhow::Result<Vec<anyhow::Result<bool>>> {
        let inbox = self.clone();
        let read = move || claims.into_iter().map(|claim| (inbox.read_or_refuse(&claim), claim)).collect::<Vec<_>>();
        let (mut outcomes, mut answered) = (Vec::new(), Vec::new());
        let (mut submissions, mut submitted) = (Vec::new(), Vec::new());
        for (parsed, claim) in spawn_blocking(read).await? {
            let dropped =
                Dropped { stream: self.stream.clone(), token: claim.token.clone(), name: claim.display_name() };
            match parsed {
                Ok(Parsed::Message(mut message, bulk)) => {
                    submitted.push((claim, Secrets::At(std::mem::take(&mut message.secrets))));
                    let (sender, dropped) = (self.sender.clone(), Some(dropped));
                    submissions.push(Submission {
                        message: *message,
                        bulk,
                        sender,
                        dropped,
                        file_name: None,
                        day: None,
                    });
                }
                Ok(Parsed::Refused(reason, secrets)) => {
                    answered.push(((claim, secrets), self.gateway.refuse_file(&dropped, &self.sender, reason).await))
                }
                Ok(Parsed::Unfinished) => outcomes.push(Ok(false)),
                Err(error) => outcomes.push(Err(anyhow::Error::from(error).context(dropped.name))),
            }
        }
        answered.extend(submitted.into_iter().zip(self.gateway.accept_all(submissions).await));
        let put_away = |((claim, secrets), answer): ((Claim, Secrets), Result<Acknowledgement, Denied>)| {
            let (Acknowledgement { is_negative, reasons, .. }, name) = (answer?, claim.display_name());
            claim.put_away(is_negative.then_some(&reasons), &secrets).context(name).map(|()| true)
        };
        outcomes.extend(spawn_blocking(move || answered.into_iter().map(put_away).collect::<Vec<_>>()).await?);
        Ok(outcomes)
    }

    fn read_or_refuse(&self, claim: &Claim) -> io::Result<Parsed> {
        catch_blocking_panic(|| self.read(claim)).unwrap_or_else(|panic| {
            let text = format!("{} was not accepted: {panic}.", claim.display_name());
            Ok(Parsed::Refused(Reason::error(Code::BadMessage, text), Secrets::Unknown))
        })
    }

    fn read(&self, claim: &Claim) -> io::Result<Parsed> {
        let name = &claim.display_name();
        let refuse = |code: Code, problem: &dyn Display| refusal(name, code, problem);
        let arrivals = &self.gateway.context.arrivals;
        let (path, definitions) = (claim.path(), self.gateway.definitions());
        let stream = definitions.streams.named(&self.stream);
        let takes_data = stream.is_some_and(|stream| stream.handler() == Handler::Load);
        let mut file = match arrivals::open(&path) {
            Ok((file, _)) => file,
            Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::PermissionDenied) => {
                return Ok(refuse(Code::BadMessage, &error));
            }
            Err(error) => return Err(error),
        };

        match (self.stream == NDFA).then(|| self.gateway.definitions().workflow_for_file(name)) {
            Some(Ok(Some((workflow, date)))) => return self.as_input_of(&workflow, date, claim),
            Some(Err(problem)) => return Ok(refuse(Code::BadMessage, &problem)),
            _ => {}
        }
        if takes_data && name.to_ascii_uppercase().contains(DELETE_MARK) {
            return self.as_input_of(load::DELETE.name, None, claim);
        }
        let format = Format::of(&mut file)?;
        let is_packed = format != Format::Plain || arrivals::decoded_name(name).is_some();
        let is_xml = data_file::Format::of(file.fill_buf()?) == data_file::Format::Xml;
        if is_packed || takes_data && !is_xml {
            let is_archive = is_packed && format != Format::OpenPgp && !archive::is_workbook(&mut file)?;
            let is_wanted = !is_archive
                || name.to_ascii_uppercase().contains(ARCHIVE_MARK)
                || stream.is_some_and(|stream| stream.mapping.is_some())
                || !matches!(definitions.mappings.choose(None, name), Ok(None));
            return Ok(match takes_data && is_wanted {
                true => self.as_input_of(load::WORKFLOW.name, None, claim)?,
                false if takes_data => refuse(
                    Code::BadMessage,
                    &format!("the name of an archive must hold {ARCHIVE_MARK}; rename it and drop it again"),
                ),
                false => refuse(
                    Code::BadMessage,
                    &format!(
                        "this folder takes EagleML messages; an archive belongs in staging ({}), with an RTR that names it",
                        self.gateway.context.staging_folder.display()
                    ),
                ),
            });
        }

        let (mut reader, mut bulk) = (Reader::new(file, None, &arrivals.limits), arrivals.payloads.spool());
        Ok(match Request::read(&mut reader, &mut Envelope::default(), &mut (), &mut bulk) {
            Ok(Request { message, .. }) if takes_data && message.kind() != Kind::Data => {
                let text =
                    format!("{name} was not accepted: this folder takes data, and control messages go to inbound.");
                Parsed::Refused(Reason::error(Code::BadMessage, text), Secrets::At(message.secrets))
            }
            Ok(Request { message, .. }) => Parsed::Message(Box::new(message), bulk),
            Err(error) => match error.cause {
                Cause::Io(error) => return Err(error),
                Cause::EndsEarly if !claim.is_final && arrivals.wait_for_file(&path)?.is_some() => Parsed::Unfinished,
                Cause::Exceeded(_) => refuse(Code::LimitExceeded, &error),
                _ => refuse(Code::BadMessage, &error),
            },
        })
    }

    /// Makes the message that a dropped archive or table stands for.
    fn as_input_of(&self, workflow: &str, date: Option<NaiveDate>, claim: &Claim) -> io::Result<Parsed> {
        let name = claim.display_name();
        // A table cannot show that it is whole, and the scan has already waited for its writer.
        let (mut file, _) = arrivals::open(&claim.path())?;
        let is_plain = Format::of(&mut file)? == Format::Plain && arrivals::decoded_name(&name).is_none();
        let is_table = is_plain && data_file::Format::of(file.fill_buf()?) != data_file::Format::Xml;
        Ok(match self.gateway.context.arrivals.take(&claim.path(), is_table.then_some(Duration::MAX))? {
            Found::Ready(copy, _) => {
                let mut message = Message::for_file(workflow, &name);
                message
                    .parameters
                    .extend(date.map(|date| Parameter { name: "BusinessDate".into(), value: date.to_string() }));
                Parsed::Message(Box::new(message), copy)
            }
            Found::Unusable(problem) => refusal(&name, Code::BadMessage, &problem),
            Found::Missing | Found::Unfinished => Parsed::Unfinished,
        })
    }
}

fn refusal(name: &str, code: Code, problem: &dyn Display) -> Parsed {
    Parsed::Refused(Reason::error(code, format!("{name} was not accepted: {problem}.")), Secrets::Unknown)
}
