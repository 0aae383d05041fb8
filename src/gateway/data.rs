//! Checks the parameters of a request to the data service, and turns them into a [`Query`].

use std::sync::Arc;

use super::Gateway;
use crate::formats::eagleml::{Code, Parameter, Reason};
use crate::formats::export::Format;
use crate::records::{Feed, Selection};
use crate::workflows::extract::{Query, as_of_problem};
use crate::workflows::request::Parameters;

pub enum BadQuery {
    /// Holds the names of the resources that exist.
    UnknownResource(Vec<String>),
    Parameters(Vec<Reason>),
    Unavailable(sqlx::Error),
}

impl Gateway {
    /// A query `for_versions` takes no `outputformat`, `maxrows` or `asof`. Its `fromdate` and `todate` choose among the
    /// versions.
    pub async fn query(&self, resource: &str, given: &[Parameter], for_versions: bool) -> Result<Query, BadQuery> {
        let definitions = self.definitions();
        let all = definitions.feeds.all();
        let feeds: Vec<_> = all.iter().filter(|feed| feed.resource.as_deref() == Some(resource)).cloned().collect();
        if feeds.is_empty() {
            let mut resources: Vec<String> = all.iter().filter_map(|feed| feed.resource.clone()).collect();
            resources.dedup();
            return Err(BadQuery::UnknownResource(resources));
        }

        let (mut parameters, day) = (Parameters::new(given), definitions.today());
        let mut filters = parameters.filters(definitions.time_zone, &day);
        parameters.check_fields(&filters, &feeds);
        for field in feeds.iter().flat_map(|feed| feed.lookup_fields()) {
            filters.lookups.extend(parameters.filter(field).map(|value| (field.to_owned(), value.to_owned())));
        }
        let (mut format, mut max_rows, mut as_of) = (None, None, None);
        if !for_versions {
            let given = parameters.take_in_any_case("outputformat").filter(|format| !format.is_empty());
            (format, max_rows, as_of) =
                (parameters.format(given), parameters.max_rows(), parameters.as_of(definitions.time_zone, &day));
            parameters.take_in_any_case("streamName");
        }
        let names: Vec<&str> = feeds.iter().map(|feed| feed.name.as_str()).collect();
        if let Some(problem) = as_of_problem(&self.pool, &names, as_of).await.map_err(BadQuery::Unavailable)? {
            parameters.refuse(Code::BadParameter, problem + ".");
        }
        parameters.report_unknown(&[], |text| Reason::error(Code::UnknownParameter, text));
        if parameters.is_refused() {
            return Err(BadQuery::Parameters(parameters.reasons.into_iter().filter(Reason::is_error).collect()));
        }

        // A feed that lacks one of the look-up fields cannot have a matching record, so it is not read.
        let has_all =
            |feed: &&Arc<Feed>| filters.lookups.iter().all(|(field, _)| feed.lookup_fields().contains(&field.as_str()));
        let selections = feeds.iter().filter(has_all).map(|feed| Selection::new(feed.clone(), &filters)).collect();
        Ok(Query { selections, format: format.unwrap_or(Format::Json), max_rows, as_of })
    }
}
