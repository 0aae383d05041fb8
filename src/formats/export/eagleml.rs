//! Writes records as a data message, which can be loaded again as it is.

use std::io::{self, Write};

use super::{Exported, Exporter, capitalised};
use crate::formats::eagleml::Reason;
use crate::formats::xml::{self, Writer};

pub(super) struct EagleML {
    /// The end tag of the open transaction, and the key and type of the objects that still belong in it.
    open: Option<(String, Option<(String, String)>)>,
    text: String,
}

impl EagleML {
    pub fn begin(kind: &str, out: &mut dyn Write) -> io::Result<Self> {
        let (declaration, namespace, kind) = (xml::DECLARATION, xml::EML, capitalised(kind));
        writeln!(
            out,
            r#"{declaration}<EagleML xmlns="{namespace}" eaglemlVersion="2-0" eaglemlType="{kind}TransactionMessage">"#
        )?;
        Ok(Self { open: None, text: String::new() })
    }
}

impl Exporter for EagleML {
    fn record(&mut self, record: &Exported<'_>, out: &mut dyn Write) -> io::Result<()> {
        let (name, text) = (record.object().written_name(), &mut self.text);
        let group = record.transaction_id.as_ref().map(|_| (record.key.to_owned(), name.to_owned()));
        text.clear();
        if group.is_none() || self.open.as_ref().is_none_or(|(_, open)| *open != group) {
            let kind = record.transaction_kind;
            text.extend(
                self.open.replace((["</", kind, "Transaction>\n"].concat(), group)).map(|(end_tag, _)| end_tag),
            );
            text.extend(["<", kind, "Transaction>"]);
            Writer::new(text, "").parent("header", |xml| {
                xml.text("action", record.action());
                xml.text("objectType", &capitalised(name));
                xml.optional("batchKey", record.batch_key);
                xml.optional("processingOptions", (!record.is_deletion).then_some("REINSERT"));
                if let Some(id) = &record.transaction_id {
                    xml.parent("identifier", |xml| xml.text("transactionId", id));
                }
                record.security_alias.into_iter().for_each(|alias| xml.value("securityAlias", alias));
                write_hints(record, xml);
            });
        } else {
            write_hints(record, &mut Writer::new(text, ""));
        }
        out.write_all(text.as_bytes())?;
        out.write_all(record.body.as_bytes())
    }

    fn finish(self: Box<Self>, reasons: &[Reason], out: &mut dyn Write) -> io::Result<()> {
        let mut text = self.open.map(|(end_tag, _)| end_tag).unwrap_or_default();
        reasons.iter().for_each(|reason| reason.write(&mut Writer::new(&mut text, "")));
        writeln!(out, "{text}</EagleML>")
    }
}

fn write_hints(record: &Exported<'_>, xml: &mut Writer<'_>) {
    xml.optional("securityKey", record.security_key);
    xml.optional("entityKey", record.entity_key);
    xml.optional("unchecked", record.is_unchecked.then_some("Y"));
}
