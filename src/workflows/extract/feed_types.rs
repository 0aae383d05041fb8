//! The parameter `FeedType`, which says which feeds an extract reads.

use std::sync::Arc;

use crate::formats::eagleml::Code;
use crate::platform::definitions::suggestion;
use crate::records::{self, Feed};
use crate::workflows::request::Request;

/// Takes the feed types of a generic extract. `None` means all.
pub fn take_feed_types(request: &mut Request<'_>) -> Option<Vec<String>> {
    let is_given = request.parameters.has("FeedType");
    let types = request.parameters.list("FeedType").unwrap_or_default();
    is_given.then_some(types)
}

/// Refuses the request unless it gives exactly one feed type.
pub(super) fn take_one_feed_type(request: &mut Request<'_>) -> Vec<String> {
    let types = take_feed_types(request);
    if types.is_none() {
        let text = format!("FeedType is missing. {}", valid_types(request.definitions.feeds.all()));
        request.parameters.refuse(Code::MissingParameter, text);
    } else if types.as_ref().is_some_and(|types| types.len() > 1) {
        let text = "ActionType=EXTRACT takes one FeedType. For several, use WorkflowName=eagle_wrf_generic_extract.";
        request.parameters.refuse(Code::BadParameter, text);
    }
    types.unwrap_or_default()
}

/// Returns the feeds of these types in the order in which they load. The feeds of one type stand together.
pub async fn feeds_of_types(request: &mut Request<'_>, types: Option<&[String]>) -> sqlx::Result<Vec<Arc<Feed>>> {
    let defined = &request.definitions.feeds;
    let Some(types) = types else {
        return Ok(defined.all().iter().filter(|feed| feed.name != "user").cloned().collect());
    };
    let mut known = defined.all().to_vec();
    if types.iter().any(|name| !known.iter().any(|feed| feed.is_called(name)))
        && let Some(pool) = request.pool
    {
        let stored = records::stored_feeds(pool).await?;
        known.extend(stored.iter().map(|name| defined.of(name)).filter(|feed| !feed.is_defined));
    }
    for name in types.iter().filter(|name| !known.iter().any(|feed| feed.is_called(name))).take(10) {
        let (hint, valid) = (suggestion(name, known.iter().map(|feed| feed.feed_type())), valid_types(&known));
        request.parameters.refuse(Code::BadParameter, format!("FeedType \"{name:.200}\" is unknown.{hint} {valid}"));
    }
    known.retain(|feed| types.iter().any(|name| feed.is_called(name)));
    Ok(known)
}

fn valid_types(feeds: &[Arc<Feed>]) -> String {
    let mut types: Vec<&str> = feeds.iter().map(|feed| feed.feed_type()).collect();
    types.dedup();
    format!("The feed types are {}.", types.join(", "))
}
