//! Finds the states that last: streams that stand still, endpoints that cannot be read, and keys that expire.

use chrono::{DateTime, TimeDelta, Utc};

use super::concern::{Finding, Source, in_url};
use super::{Attention, why};
use crate::delivery::pgp::{KeyInfo, Keyring};
use crate::operations::history::{collectors, span};
use crate::queue::history::{self, PausedStream};
use crate::workflows::alert::{self, Topic, Wording, quoted};

pub const KEY_WARNING: TimeDelta = TimeDelta::days(30);
/// This is shorter, because tools that renew a certificate by themselves often do so a month before its end.
const CERTIFICATE_WARNING: TimeDelta = TimeDelta::days(14);
/// People are told again when this little time is left.
const REMINDERS: [TimeDelta; 3] = [TimeDelta::days(7), TimeDelta::days(1), TimeDelta::zero()];
/// A pause counts as forgotten once it has held up a task for this long.
const FORGOTTEN_PAUSE: TimeDelta = TimeDelta::hours(1);
const LEASES_UNTIL_FAILING: u32 = 3;
const OVERVIEW: &str = "/console/overview";

pub(super) struct Conditions {
    pub found: Vec<Finding>,
    /// The names of the paused streams.
    pub paused: Vec<String>,
}

impl Attention {
    pub(super) async fn conditions(&self, certificate_expiry: Option<DateTime<Utc>>) -> anyhow::Result<Conditions> {
        let paused = history::paused_streams(&mut *self.pool.acquire().await?).await?;
        let folder = self.context.home.certificates();
        let keys = tokio::task::spawn_blocking(move || Keyring::read(&folder).list()).await?;
        let mut found: Vec<Finding> = self.queue.stalled_streams().iter().map(|stream| stalled(stream)).collect();
        found.extend(paused.iter().filter_map(forgotten_pause));
        let patience = self.lease * LEASES_UNTIL_FAILING;
        let mut failing = self.context.unreadable_endpoints.longer_than(patience);
        let mut collectors = collectors(&self.pool, &self.context.definitions().streams).await?;
        collectors.retain(|collector| collector.failing_since.is_some_and(|since| since + patience < Utc::now()));
        failing.extend(collectors.into_iter().map(|collector| (collector.stream, collector.error.unwrap_or_default())));
        found.extend(failing.iter().map(|(stream, problem)| unreadable(stream, problem)));
        found.extend(keys.iter().filter_map(expiring_key).chain(certificate_expiry.and_then(expiring_certificate)));
        Ok(Conditions { found, paused: paused.into_iter().map(|stream| stream.name).collect() })
    }
}

fn of_stream(topic: Topic, stream: &str, cause: &str, [what, why, advice, recovery]: [&str; 4]) -> Finding {
    let about = |text: &str| format!("The stream {} {text}", quoted(stream));
    let page = format!("/console/tasks?stream={}", in_url(stream));
    let wording = Wording { what: about(what), why: why.into(), advice: advice.into(), page, correlation_id: None };
    Finding {
        streams: vec![stream.into()],
        recovery: about(recovery),
        is_about_alerts: stream == alert::STREAM,
        ..Finding::new(topic, Source::Condition(1), cause.into(), wording)
    }
}

fn stalled(stream: &str) -> Finding {
    let why = "It has ready tasks, and none of its tasks makes progress.";
    let advice = "See what its running tasks wait for, and cancel one that hangs. If none runs, read the nodes' logs.";
    of_stream(Topic::Stalled, stream, "stall", ["stands still", why, advice, "moves again"])
}

fn forgotten_pause(stream: &PausedStream) -> Option<Finding> {
    stream.holding_since.filter(|since| Utc::now() - *since > FORGOTTEN_PAUSE)?;
    let why = format!("{} has paused it, and tasks have been waiting for over an hour.", quoted(&stream.paused_by));
    let advice = "Resume it in the console or with `eaglegate resume`, unless the pause is still needed.";
    Some(of_stream(Topic::Stalled, &stream.name, "pause", ["stands still", &why, advice, "is no longer paused"]))
}

fn unreadable(stream: &str, problem: &str) -> Finding {
    let advice = "Check the server, and the stream's endpoint and credentials. The gateway goes on trying.";
    let texts = ["cannot fetch from its endpoint", &why::of_fault(problem), advice, "fetches from its endpoint again"];
    of_stream(Topic::Failing, stream, "endpoint", texts)
}

fn expiring_key(key: &KeyInfo) -> Option<Finding> {
    let (whose, why, advice) = match key.has_secret {
        true => (
            "Our",
            "After that date, the gateway cannot sign with it, and partners cannot encrypt to it.",
            "Extend it and its subkeys with `gpg --quick-set-expire`, import it again, and send it to the partners.",
        ),
        false => (
            "The partner's",
            "After that date, every delivery that is encrypted to it fails.",
            "Ask for a renewed key, and import it with `eaglegate key import`. Remove a key that is no longer used.",
        ),
    };
    let name = format!("{whose} OpenPGP key {} ({})", quoted(&key.user_ids.join("; ")), key.fingerprint);
    expiring(&name, key.expires?, KEY_WARNING, why, advice)
}

fn expiring_certificate(expires: DateTime<Utc>) -> Option<Finding> {
    let advice = "Replace the files of `tls_certificate` and `tls_key`, and run `eaglegate reload`.";
    expiring("Our TLS certificate", expires, CERTIFICATE_WARNING, "After that date, clients refuse to connect.", advice)
}

fn expiring(name: &str, expires: DateTime<Utc>, warning: TimeDelta, why: &str, advice: &str) -> Option<Finding> {
    let (left, date) =
        (Some(expires - Utc::now()).filter(|left| *left < warning)?, expires.format("%Y-%m-%d %H:%M UTC"));
    let what = match left > TimeDelta::zero() {
        true => format!("{name} expires in {}, at {date}", span(left)),
        false => format!("{name} expired at {date}"),
    };
    let urgency = 1 + REMINDERS.iter().filter(|reminder| left <= **reminder).count() as u64;
    let wording = Wording { what, why: why.into(), advice: advice.into(), page: OVERVIEW.into(), correlation_id: None };
    let recovery = format!("{name} has been renewed or removed");
    Some(Finding { recovery, ..Finding::new(Topic::Expiry, Source::Condition(urgency), name.into(), wording) })
}
