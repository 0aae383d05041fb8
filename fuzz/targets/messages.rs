//! Envelopes, RTRs, and the replies of other environments.

use std::io::BufReader;

use eaglegate::formats::eagleml::{Content, Message, Parameter};
use eaglegate::formats::limits::Limits;
use eaglegate::formats::soap::{Envelope, FaultCode, Form, Request, Version};
use eaglegate::formats::xml::{self, Reader};

use super::assert_well_formed;

const FORM: Form = Form { version: Some(Version::Soap12), mtom: false };

pub fn check(input: &[u8]) {
    let (message, bulk) = match read(input, 8_192) {
        Ok(read) => read,
        Err(error) => return assert_well_formed(&FORM.fault("", FaultCode::Sender, &error.to_string()).1),
    };

    let (in_pieces, bulk_in_pieces) = read(input, 7).expect("it is read in pieces as it is at once");
    assert_eq!(format!("{in_pieces:?}"), format!("{message:?}"));
    assert!(bulk_in_pieces == bulk || matches!(message.content, Content::Broken(_)));

    if message.content == Content::Transactions && message.reply.is_none() {
        assert_well_formed(std::str::from_utf8(&bulk).unwrap());
    }
    if let Some(reply) = &message.reply {
        let written = FORM.reply(reply).1;
        assert_well_formed(&written);
        let again = read(written.as_bytes(), 8_192).unwrap().0.reply.expect("our own reply is a reply");
        assert_eq!(
            (&again.task().correlation_id, again.is_failure()),
            (&reply.task().correlation_id, reply.is_failure())
        );
    }

    let mut kept = Vec::new();
    xml::copy_without(input, &message.secrets, &mut kept).unwrap();
    let kept = read(&kept, 8_192).expect("a message can be read without its secrets").0;
    assert!(kept.secrets.is_empty() && !kept.parameters.iter().any(Parameter::is_secret));
    assert_eq!(kept.correlation_id, message.correlation_id);
}

fn read(input: &[u8], read_size: usize) -> Result<(Message, Vec<u8>), xml::Error> {
    let mut reader = Reader::new(BufReader::with_capacity(read_size, input), None, &Limits::default());
    let mut bulk = Vec::new();
    Request::read(&mut reader, &mut Envelope::default(), &mut (), &mut bulk).map(|request| (request.message, bulk))
}
