//! The parameters of the data service.

use std::sync::Arc;

use super::Gateway;
use super::parameters::Parameters;
use crate::eagleml::{Code, Parameter, Reason};
use crate::export::Format;
use crate::records::{Feed, Selection};
use crate::workflow::extract::Query;

pub enum BadQuery {
    /// With the resources that there are.
    UnknownResource(Vec<String>),
    Parameters(Vec<Reason>),
}

impl Gateway {
    pub fn query(&self, resource: &str, given: &[Parameter]) -> Result<Query, BadQuery> {
        let all = self.context.feeds.all();
        let feeds: Vec<_> = all.iter().filter(|feed| feed.resource.as_deref() == Some(resource)).cloned().collect();
        if feeds.is_empty() {
            let mut resources: Vec<String> = all.iter().filter_map(|feed| feed.resource.clone()).collect();
            resources.dedup();
            return Err(BadQuery::UnknownResource(resources));
        }

        let mut parameters = Parameters::new(given);
        let (mut filters, max_rows) = (parameters.filters(self.context.time_zone), parameters.max_rows());
        parameters.check_fields(&filters, &feeds);
        for field in feeds.iter().flat_map(|feed| feed.lookup_fields()) {
            filters.lookups.extend(parameters.filter(field).map(|value| (field.to_owned(), value.to_owned())));
        }
        let format = parameters.take_in_any_case("outputformat").filter(|format| !format.is_empty());
        let format = parameters.format(format).unwrap_or(Format::Json);
        parameters.take_in_any_case("streamName");
        parameters.report_unknown(&[], |text| Reason::error(Code::UnknownParameter, text));
        if parameters.is_refused() {
            return Err(BadQuery::Parameters(parameters.reasons.into_iter().filter(Reason::is_error).collect()));
        }

        // A feed without one of the fields has no record with that value.
        let has_all =
            |feed: &&Arc<Feed>| filters.lookups.iter().all(|(field, _)| feed.lookup_fields().contains(&field.as_str()));
        let selection =
            |feed: &Arc<Feed>| Selection { filters: filters.applying_to(feed), feed: feed.clone(), mark: None };
        Ok(Query { selections: feeds.iter().filter(has_all).map(selection).collect(), format, max_rows })
    }
}
