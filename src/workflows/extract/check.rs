//! The parameters of an extract.

use std::sync::Arc;

use super::Denied;
use super::draft::Draft;
use crate::formats::eagleml::{Code, Content, Reason, value};
use crate::formats::export::Format;
use crate::platform::definitions::suggestion;
use crate::platform::home::EXTRACT_FOLDER;
use crate::platform::users::Role;
use crate::records::{self, Feed};
use crate::workflows::Job;
use crate::workflows::extract::{Extract, too_early};

/// Leaves room in a file name for the count, the date and a delivery's endings.
const LONGEST_NAME: usize = 220;

impl Draft<'_> {
    /// A `generic` extract takes several feed types, and writes a zip.
    pub async fn extract(&mut self, generic: bool, ignored: &[String]) -> Result<Job, Denied> {
        self.require(Role::Submit, "extract")?;
        if self.message.content != Content::None {
            self.parameters.refuse(Code::BadMessage, "An extract takes neither Data nor transactions.");
        }
        let types = self.feed_types(generic);
        let feeds = self.feeds(types.as_deref()).await?;
        let folder =
            self.folder("CustomExtractLocation", Some(EXTRACT_FOLDER)).unwrap_or_else(|| EXTRACT_FOLDER.into());
        // The mark in this name lets the zip be dropped into another gateway's ndfa folder.
        let name_pattern =
            self.name_pattern(feeds.first().filter(|_| !generic).map_or("EAGLE_ML", |feed| feed.feed_type()));

        let parameters = &mut self.parameters;
        let (filters, max_rows) = (parameters.filters(self.gateway.context.time_zone), parameters.max_rows());
        parameters.check_fields(&filters, &feeds);
        let format = parameters.take("OutputFormat");
        let format = parameters.format(format).unwrap_or(Format::EagleML);
        let zip =
            parameters.choice("Compress", &[("N", false), ("ZIP", true), ("NO", false), ("Y", true), ("YES", true)]);
        if generic && zip == Some(false) {
            parameters.reasons.push(Reason::warning(Code::BadParameter, "A generic extract is always a zip."));
        }
        let delta_uid = self.delta_uid(max_rows.is_some());
        let (as_of, names) =
            (self.parameters.as_of(self.gateway.context.time_zone), feeds.iter().map(|feed| feed.name.as_str()));
        if let Some(problem) = too_early(&self.gateway.pool, &names.collect::<Vec<_>>(), as_of).await? {
            self.parameters.refuse(Code::BadParameter, problem + ".");
        } else if as_of.is_some() && delta_uid.is_some() {
            self.parameters
                .refuse(Code::BadParameter, "A delta cannot have asof: it goes on from where it last ended.");
        }
        let profile = self.profile().await?;
        // It may be a filter, and ignoring that would send too much.
        self.parameters.report_unknown(ignored, |text| Reason::error(Code::UnknownParameter, text));
        Ok(Job::Extract(Box::new(Extract {
            feeds: feeds.iter().map(|feed| feed.name.clone()).collect(),
            with_undefined: types.is_none(),
            filters,
            max_rows,
            delta_uid,
            as_of,
            spoke_run: None,
            format,
            zip: generic || zip == Some(true),
            name_pattern,
            folder,
            profile,
            notes: self.parameters.reasons.clone(),
        })))
    }

    /// `None` means all.
    pub fn feed_types(&mut self, generic: bool) -> Option<Vec<String>> {
        if generic && !self.parameters.has("FeedType") {
            return self.parameters.list("FeedType");
        }
        let is_given = self.parameters.has("FeedType");
        let types = self.parameters.list("FeedType").unwrap_or_default();
        if !is_given {
            self.parameters.refuse(Code::MissingParameter, format!("FeedType is missing. {}", self.valid_types(&[])));
        } else if !generic && types.len() > 1 {
            let text =
                "ActionType=EXTRACT takes one FeedType. For several, use WorkflowName=eagle_wrf_generic_extract.";
            self.parameters.refuse(Code::BadParameter, text);
        }
        Some(types)
    }

    /// In load order, with the feeds of one type together.
    pub async fn feeds(&mut self, types: Option<&[String]>) -> sqlx::Result<Vec<Arc<Feed>>> {
        let defined = &self.gateway.context.feeds;
        let Some(types) = types else {
            return Ok(defined.all().iter().filter(|feed| feed.name != "user").cloned().collect());
        };
        let mut known = defined.all().to_vec();
        if types.iter().any(|name| !known.iter().any(|feed| feed.is_called(name))) {
            let stored = records::stored_feeds(&self.gateway.pool).await?;
            known.extend(stored.iter().map(|name| defined.of(name)).filter(|feed| !feed.is_defined));
        }
        for name in types.iter().filter(|name| !known.iter().any(|feed| feed.is_called(name))).take(10) {
            let (hint, valid) = (
                suggestion(name, known.iter().map(|feed| feed.feed_type())),
                self.valid_types(&known[defined.all().len()..]),
            );
            self.parameters.refuse(Code::BadParameter, format!("FeedType \"{name:.200}\" is unknown.{hint} {valid}"));
        }
        known.retain(|feed| types.iter().any(|name| feed.is_called(name)));
        Ok(known)
    }

    fn valid_types(&self, undefined: &[Arc<Feed>]) -> String {
        let mut types: Vec<&str> =
            self.gateway.context.feeds.all().iter().chain(undefined).map(|feed| feed.feed_type()).collect();
        types.dedup();
        format!("The feed types are {}.", types.join(", "))
    }

    fn name_pattern(&mut self, default: &str) -> String {
        let room = LONGEST_NAME.saturating_sub(self.message.correlation_id.as_ref().map_or(0, String::len));
        let Some(pattern) = self.parameters.take("ExtractNamePattern") else {
            return default[..default.floor_char_boundary(room)].into();
        };
        if pattern.len() > room || pattern.contains(|each: char| each.is_control() || matches!(each, '/' | '\\')) {
            let text = format!(
                "ExtractNamePattern becomes part of a file name: no slash or control character, and at most {room} bytes."
            );
            self.parameters.refuse(Code::BadParameter, text);
        }
        pattern.into()
    }

    fn delta_uid(&mut self, has_max_rows: bool) -> Option<String> {
        let parameters = &mut self.parameters;
        let says = parameters.has("DeltaBased");
        let is_delta = parameters.parsed("DeltaBased", "Y or N", value::flag) == Some(true);
        let uid = parameters.take_in_any_case("DeltaBasedUID").filter(|uid| !uid.is_empty());
        let (code, problem) = match uid {
            None if is_delta => (Code::MissingParameter, "A delta needs a DeltaBasedUID to keep its place by."),
            Some(_) if !says => {
                (Code::MissingParameter, "DeltaBasedUID needs DeltaBased=Y, or DeltaBased=N for a full extract.")
            }
            Some(uid) if uid.len() > 200 || uid.contains(char::is_control) => {
                (Code::BadParameter, "DeltaBasedUID must be one line of at most 200 bytes.")
            }
            Some(_) if is_delta && has_max_rows => {
                (Code::BadParameter, "A delta cannot have maxrows: it would miss what is cut off.")
            }
            _ => return uid.filter(|_| is_delta).map(str::to_owned),
        };
        parameters.refuse(code, problem);
        None
    }
}
