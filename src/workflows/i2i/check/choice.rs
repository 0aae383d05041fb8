//! Which records a run sends. If both the request and the settings of the link filter them, both filters apply.

use chrono::NaiveDate;

use crate::formats::eagleml::{Code, Content, Reason, value};
use crate::formats::export::Format;
use crate::platform::users::Role;
use crate::records::{Filter, Filters, RemoteMarks, SecurityOptions};
use crate::workflows::extract::{Extract, feeds_of_types, take_feed_types};
use crate::workflows::i2i::SpokeRun;
use crate::workflows::i2i::links::Link;
use crate::workflows::request::{Denied, Request};

/// The filters that are lists. Each has a parameter in the request and a setting in the link.
const LISTS: [(&str, &str); 4] = [
    ("entityselectionvalue", "w_i2i_spoke_entity_list"),
    ("sourcename", "w_i2i_spoke_data_sources"),
    ("i2iXrefTypes", "w_i2i_spoke_xref_id_type_list"),
    ("i2iXrefOutput", "w_i2i_spoke_xref_id_type_output"),
];
const SECURITIES: [(&str, Option<bool>); 3] = [("ALL", None), ("FORWARDS", Some(true)), ("NON_FORWARDS", Some(false))];
const OTHERS: [&str; 6] =
    ["FeedType", "entityselectiontype", "effectivedate", "DeltaBased", "i2iSecurities", "i2iSendAlias"];

pub(super) struct RecordChoice {
    feed_types: Option<Vec<String>>,
    lists: [Option<Vec<String>>; 4],
    effective_date: Option<NaiveDate>,
    forwards: Option<bool>,
    with_alias: bool,
    is_delta: bool,
}

pub(super) fn parameter_names() -> impl Iterator<Item = &'static str> {
    LISTS.map(|(name, _)| name).into_iter().chain(OTHERS)
}

impl RecordChoice {
    pub fn take(request: &mut Request<'_>, link: Option<&Link>) -> Self {
        if request.message.content != Content::None {
            request.parameters.refuse(Code::BadMessage, "An i2i request takes neither Data nor transactions.");
        }
        let (feed_types, parameters) = (take_feed_types(request), &mut request.parameters);
        parameters.entity_selection_type();
        let lists = LISTS.map(|(name, setting)| {
            let allowed = link.map(|link| link.list(setting)).transpose();
            let allowed = allowed
                .map_err(|problem| parameters.refuse(Code::BadLink, format!("{problem}.")))
                .ok()
                .flatten()
                .flatten();
            match (parameters.list(name), allowed) {
                (Some(asked), Some(allowed)) => {
                    let (inside, outside): (Vec<_>, Vec<_>) =
                        asked.into_iter().partition(|item| allowed.contains(item));
                    let text = format!("{name} has {}, which {setting} leaves out.", outside.join(", "));
                    if !outside.is_empty() {
                        let reason = if inside.is_empty() {
                            Reason::error(Code::NotAllowed, text)
                        } else {
                            Reason::warning(Code::NotAllowed, text)
                        };
                        parameters.reasons.push(reason);
                    }
                    Some(inside)
                }
                (asked, allowed) => asked.or(allowed),
            }
        });
        Self {
            feed_types,
            lists,
            effective_date: parameters.effective_date(&request.day),
            forwards: parameters.choice("i2iSecurities", &SECURITIES).flatten(),
            with_alias: parameters.parsed("i2iSendAlias", "YES or NO", value::flag) == Some(true),
            is_delta: parameters.parsed("DeltaBased", "Y or N", value::flag) == Some(true),
        }
    }

    /// Makes the extract that the hub runs for the spoke `sid`. A spoke that pulls says which marks it has `reached`.
    pub async fn into_extract(
        self,
        request: &mut Request<'_>,
        sid: &str,
        reached: Option<RemoteMarks>,
    ) -> Result<Extract, Denied> {
        let Self {
            feed_types,
            lists: [entities, sources, xref_types, xref_output],
            effective_date,
            forwards,
            with_alias,
            is_delta,
        } = self;
        let feeds = feeds_of_types(request, feed_types.as_deref()).await?;
        if request.sender.role == Role::Spoke && feeds.iter().any(|feed| feed.name == "user") {
            request.parameters.refuse(Code::NotAllowed, "A spoke cannot ask for the hub's users.");
        }
        let spoke = Some(SecurityOptions { xref_types, forwards, xref_output, with_alias });
        Ok(Extract {
            feeds: feeds.iter().map(|feed| feed.name.clone()).collect(),
            with_undefined: feed_types.is_none(),
            filters: Filters::default()
                .with(Filter::ENTITIES, entities)
                .with(Filter::SOURCES, sources)
                .with(Filter::EFFECTIVE_DATE, effective_date)
                .with_security_options(spoke),
            max_rows: None,
            as_of: None,
            business_date: None,
            // The line break keeps these marks apart from those of any DeltaBasedUID, which cannot hold one.
            delta_uid: Some(format!("i2i\n{}", sid.to_ascii_uppercase())),
            hook: Some(SpokeRun { is_full: !is_delta, reached }),
            format: Format::EagleML,
            zip: true,
            name_pattern: "I2I".into(),
            folder: String::new(),
            profile: None,
            notes: request.notes(),
        })
    }

    /// The parameters with which a spoke asks the hub for these records.
    pub fn to_parameters(&self) -> impl Iterator<Item = (String, String)> {
        let yes_or_no = |flag: bool| Some(if flag { "Y" } else { "N" }.to_owned());
        let others = [
            self.feed_types.as_ref().map(|types| types.join(",")),
            None,
            self.effective_date.map(|date| date.to_string()),
            yes_or_no(self.is_delta),
            SECURITIES.iter().find(|(_, forwards)| *forwards == self.forwards).map(|(name, _)| (*name).to_owned()),
            yes_or_no(self.with_alias),
        ];
        let values = self.lists.iter().map(|list| Some(list.as_ref()?.join(","))).chain(others);
        parameter_names().zip(values).filter_map(|(name, value)| Some((name.to_owned(), value?)))
    }
}
