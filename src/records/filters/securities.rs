//! Chooses which securities an extract sends, and which cross-references it sends with them.
//!
//! The records that refer to a security which is left out are left out too, since the receiver could never load them.

use serde::{Deserialize, Serialize};
use sqlx::{Postgres, QueryBuilder};

use super::lookups::regex_literal;
use crate::formats::xml::{Element, Writer, escape_text};

/// The type of the cross-reference that carries an alias. Receivers know it by this name.
const ALIAS_TYPE: &str = "HUB_SECURITY_ALIAS";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SecurityOptions {
    /// Sends only the securities that have a cross-reference of one of these types.
    pub xref_types: Option<Vec<String>>,
    /// `true` sends only forwards, and `false` only the other securities.
    pub forwards: Option<bool>,
    /// Sends each security with only its cross-references of these types.
    pub xref_output: Option<Vec<String>>,
    /// Adds each security's alias to it, as a cross-reference.
    pub with_alias: bool,
}

impl SecurityOptions {
    pub(in crate::records) fn chooses_securities(&self) -> bool {
        self.xref_types.is_some() || self.forwards.is_some()
    }

    /// Appends `AND` and a condition on a row of `records`, if these options choose among the securities. The condition
    /// holds for a chosen security, for a record that refers to one, and for a record that has no security.
    pub(in crate::records) fn push_condition(&self, sql: &mut QueryBuilder<Postgres>) {
        if !self.chooses_securities() {
            return;
        }
        sql.push(" AND (security IS NULL AND security_alias IS NULL OR (SELECT true");
        if let Some(pattern) = self.xref_pattern() {
            sql.push(" AND own.body ~* ").push_bind(pattern);
        }
        if let Some(forwards) = self.forwards {
            sql.push(format_args!(r" AND (own.body ~* '<processingSecurityType( [^>]*)?>\s*FW') = {forwards}"));
        }
        sql.push(
            " FROM records own
              WHERE own.key = coalesce(records.security, records.key) AND own.feed = 'genericSMF' AND own.seq = 0) IS TRUE)",
        );
    }

    /// Returns a regular expression that matches the XML of a security with one of the `xref_types`.
    fn xref_pattern(&self) -> Option<String> {
        let choices = self.xref_types.as_ref()?.iter().map(|kind| {
            let mut written = String::new();
            escape_text(kind, &mut written);
            regex_literal(&written)
        });
        // `\Z` cannot match here. It keeps an empty list of types from matching anything.
        let choices: Vec<String> = choices.chain([r"\Z".into()]).collect();
        Some(format!(r"<xIdType( [^>]*)?>\s*({})\s*</xIdType>", choices.join("|")))
    }

    /// Returns the XML of a security as it is to be sent, or `None` if the stored XML is sent unchanged.
    pub(in crate::records) fn rewrite(&self, body: &str, alias: i64) -> Option<String> {
        if self.xref_output.is_none() && !self.with_alias {
            return None;
        }
        let is_kept = |reference: &Element<'_>| {
            let kind = reference.child_value("xIdType").unwrap_or_default();
            let is_listed = |kinds: &Vec<String>| kinds.iter().any(|each| each.eq_ignore_ascii_case(&kind));
            // A security that came from another store has that store's alias, which ours replaces.
            self.xref_output.as_ref().is_none_or(is_listed) && !(self.with_alias && kind == ALIAS_TYPE)
        };
        let mut added = String::new();
        if self.with_alias {
            Writer::new(&mut added, "").parent("xId", |xml| {
                xml.value("xId", alias);
                xml.text("xIdType", ALIAS_TYPE);
            });
        }
        let security = Element::new(body);
        let mut out = security.start_tag().to_owned();
        let write_list = |start_tag: &str, items: String, out: &mut String| {
            out.extend([start_tag, &items, "</xrefIdentifiers>"].into_iter().filter(|_| !items.is_empty()));
        };
        for field in security.children() {
            if field.name() == "xrefIdentifiers" {
                let kept: String = field.children().filter(is_kept).map(Element::as_str).collect();
                write_list(field.start_tag(), kept + &std::mem::take(&mut added), &mut out);
            } else {
                out.push_str(field.as_str());
            }
        }
        write_list("<xrefIdentifiers>", added, &mut out);
        out.extend(["</", security.written_name(), ">"]);
        Some(out)
    }
}
