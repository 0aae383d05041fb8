//! `application_configuration.json`: the information types.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::platform::definitions::read_text;

#[derive(Clone, Default, PartialEq)]
pub struct Types {
    by_id: BTreeMap<String, Arc<InfoType>>,
    /// The ids of the types that read from Kafka, which are left out.
    pub kafka_ids: Vec<String>,
}

#[derive(PartialEq)]
pub struct InfoType {
    pub id: String,
    pub source: Source,
    pub use_http_proxy: bool,
    pub delivery: Delivery,
    pub is_json: bool,
    pub on_unavailable: OnUnavailable,
    pub allowed_hosts: Option<Vec<String>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Topic(Url),
    Tasks,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    Batch,
    #[default]
    Message,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnUnavailable {
    #[default]
    Retry,
    Discard,
}

#[derive(Deserialize)]
struct File<T> {
    types: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct RawType {
    id: String,
    dmaap_topic_url: Option<String>,
    source: Option<String>,
    use_http_proxy: bool,
    delivery: Delivery,
    is_json: bool,
    on_unavailable: OnUnavailable,
    allowed_hosts: Option<Vec<String>>,
    // Later versions of the adapter have the following keys.
    kafka_input_topic: Option<IgnoredAny>,
    data_type: Option<String>,
    input_job_type: Option<String>,
    #[serde(rename = "inputJobDefinition")]
    _input_job_definition: IgnoredAny,
}

impl Types {
    pub fn read(file: &Path, router_url: Option<&Url>) -> anyhow::Result<Self> {
        let text = &read_text(file)?;
        let (raw_types, places): (File<RawType>, File<&RawValue>) =
            (serde_json::from_str(text)?, serde_json::from_str(text)?);
        let mut types = Self::default();
        for (raw, place) in raw_types.types.into_iter().zip(places.types) {
            let before = &text[..place.get().as_ptr().addr() - text.as_ptr().addr()];
            types.add(raw, router_url).with_context(|| format!("the type at line {}", before.split('\n').count()))?;
        }
        Ok(types)
    }

    fn add(&mut self, raw: RawType, router_url: Option<&Url>) -> anyhow::Result<()> {
        let RawType { use_http_proxy, delivery, on_unavailable, allowed_hosts, .. } = raw;
        let id = raw.id.trim().to_owned();
        ensure!(is_id(&id), "id must have 1 to 500 bytes, and no control character");
        ensure!(!self.by_id.contains_key(&id), "an earlier type has the id {id}");
        let topic = raw.dmaap_topic_url.as_deref().map(str::trim).filter(|topic| !topic.is_empty());
        let source = match (topic, raw.source.map(|source| source.trim().to_lowercase()).as_deref()) {
            (Some(topic), None) => Source::Topic(topic_url(router_url, topic)?),
            (None, Some("tasks")) if allowed_hosts.is_some() => Source::Tasks,
            (None, Some("tasks")) => bail!("the source tasks needs allowedHosts, the hosts that may receive TSRs"),
            (None, None) if raw.kafka_input_topic.is_some() => {
                self.kafka_ids.push(id);
                return Ok(());
            }
            (None, Some(other)) => bail!(r#"source is {other:?}, but can only be "tasks""#),
            _ => bail!(r#"it needs either dmaapTopicUrl or "source": "tasks""#),
        };
        // With these two keys, the adapter would fetch the files that the messages name, or start a job that feeds the
        // topic.
        let is_pm_data = raw.data_type.is_some_and(|kind| kind.eq_ignore_ascii_case("pmData"));
        ensure!(!is_pm_data, "the dataType pmData is not offered; without it, the messages are passed on as they are");
        ensure!(
            raw.input_job_type.is_none_or(|kind| kind.is_empty()),
            "inputJobType is not offered; make that job in ICS yourself, and remove the key"
        );
        let is_json = raw.is_json || source == Source::Tasks;
        let info_type =
            InfoType { id: id.clone(), source, use_http_proxy, delivery, is_json, on_unavailable, allowed_hosts };
        self.by_id.insert(id, Arc::new(info_type));
        Ok(())
    }

    pub fn get(&self, id: &str) -> Option<&Arc<InfoType>> {
        self.by_id.get(id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<InfoType>> {
        self.by_id.values()
    }

    pub fn ids(&self) -> Vec<&str> {
        self.by_id.keys().map(String::as_str).collect()
    }
}

/// Whether the text is a valid id for a type or a job.
pub fn is_id(id: &str) -> bool {
    (1..=500).contains(&id.len()) && !id.contains(char::is_control)
}

fn topic_url(base: Option<&Url>, topic: &str) -> anyhow::Result<Url> {
    let base = base.context("dmaapTopicUrl needs app.dmaap-base-url in application.yaml")?;
    ensure!(
        !topic.starts_with("http:") && !topic.starts_with("https:"),
        "dmaapTopicUrl must be a path, such as /events/TOPIC/GROUP/ID"
    );
    Ok(format!("{}/{}", base.as_str().trim_end_matches('/'), topic.trim_start_matches('/')).parse()?)
}
