//! `/metrics`, on the admin listener. The counters cover this node, and the gauges are the same on all nodes.

use actix_web::{HttpResponse, web};
use chrono::{DateTime, Utc};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::admin_request::AdminRequest;
use super::{Problem, Service};
use crate::delivery::pgp::{KeyInfo, Keyring};
use crate::entrances::schedules::{Schedule, Schedules};
use crate::operations::{attention, history};
use crate::platform::users::Role;
use crate::queue::{self, End, TaskStatus};
use crate::workflows::alert::Topic;

impl Service {
    pub(super) async fn keys(&self) -> Result<Vec<KeyInfo>, Problem> {
        let folder = self.gateway.context.home.certificates();
        web::block(move || Keyring::read(&folder).list()).await.map_err(Problem::unavailable)
    }

    /// Returns each schedule with the task of its last tick.
    pub(super) async fn last_ticks<'a>(
        &self,
        schedules: &'a Schedules,
    ) -> sqlx::Result<Vec<(&'a Schedule, Option<TaskStatus>)>> {
        let mut ticks = Vec::new();
        for schedule in schedules.all() {
            ticks.push((schedule, queue::find(&self.history, &schedule.last_task_id().unwrap_or_default()).await?));
        }
        Ok(ticks)
    }
}

pub(super) async fn scrape(request: AdminRequest) -> Result<HttpResponse, Problem> {
    request.require(Role::Read, "reading the metrics")?;
    let service = &request.service;
    let (gateway, pool) = (&service.gateway, &service.history);
    let mut registry = Registry::with_prefix("eaglegate");
    gateway.queue.counters.register(&mut registry);
    let seconds = |at: Option<DateTime<Utc>>| at.map(|at| at.timestamp());

    let streams = history::streams(pool, &gateway.definitions().streams).await?;
    let mut each = Gauges::new(&mut registry, "stream", &streams, |stream| &stream.name);
    each.add("stream_depth", "Unfinished tasks", |stream| Some(stream.depth));
    each.add("stream_running", "Running tasks", |stream| Some(stream.running));
    each.add("stream_retrying", "Unfinished tasks whose last attempt failed", |stream| Some(stream.retrying));
    each.add("stream_paused", "1 if the stream is paused", |stream| Some(stream.paused_at.is_some().into()));
    each.add("stream_stalled_seconds", "How long ready tasks have seen no progress, from three leases on", |stream| {
        Some(gateway.queue.stalled_for(&stream.name).map_or(0, |stalled| stalled.as_secs().cast_signed()))
    });
    each.add("stream_oldest_task_age_seconds", "Since the oldest unfinished task was accepted", |stream| {
        Some(stream.oldest_at.map_or(0, |at| (Utc::now() - at).num_seconds()))
    });

    let sinks = history::sinks(pool).await?;
    let mut each = Gauges::new(&mut registry, "sink", &sinks, |sink| &sink.name);
    each.add("sink_last_success_timestamp_seconds", "The last delivery that succeeded", |sink| {
        seconds(sink.last_success)
    });
    each.add("sink_last_failure_timestamp_seconds", "The last delivery that failed", |sink| seconds(sink.last_failure));

    let keys = service.keys().await?;
    let mut each = Gauges::new(&mut registry, "fingerprint", &keys, |key| &key.fingerprint);
    each.add("key_expiry_timestamp_seconds", "When an OpenPGP key expires", |key| seconds(key.expires));
    each.add("key_usable", "1 if files can be encrypted to the key", |key| Some(key.problem.is_none().into()));

    let schedules = service.schedules.borrow().clone();
    let ticks = service.last_ticks(&schedules).await?;
    let mut each = Gauges::new(&mut registry, "schedule", &ticks, |(schedule, _)| &schedule.name);
    each.add("schedule_failed", "1 if the task of the last tick has failed", |(_, task)| {
        Some(task.as_ref().is_some_and(|task| task.end() == Some(End::Failed)).into())
    });

    let concerns = attention::open_concerns(pool).await?;
    let count = |topic: Topic| concerns.iter().filter(|concern| concern.latest.topic == topic).count() as i64;
    let topics = Topic::ALL.map(|topic| (topic.to_string(), count(topic)));
    let mut each = Gauges::new(&mut registry, "kind", &topics, |(name, _)| name);
    each.add("alerts_open", "Causes of trouble that have not ended", |(_, count)| Some(*count));

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(Problem::unavailable)?;
    Ok(HttpResponse::Ok().content_type("application/openmetrics-text; version=1.0.0; charset=utf-8").body(text))
}

/// Registers gauges that have one labelled value for each item.
struct Gauges<'a, T> {
    registry: &'a mut Registry,
    label: &'static str,
    items: &'a [T],
    name: fn(&T) -> &String,
}

impl<'a, T> Gauges<'a, T> {
    fn new(registry: &'a mut Registry, label: &'static str, items: &'a [T], name: fn(&T) -> &String) -> Self {
        Self { registry, label, items, name }
    }

    fn add(&mut self, name: &str, help: &str, value: impl Fn(&T) -> Option<i64>) {
        let family = Family::<[(&str, String); 1], Gauge>::default();
        for (item, value) in self.items.iter().filter_map(|item| Some((item, value(item)?))) {
            family.get_or_create(&[(self.label, (self.name)(item).clone())]).set(value);
        }
        self.registry.register(name, help, family);
    }
}
