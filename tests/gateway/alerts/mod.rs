//! Alerts, as a chat hook and a mail server receive them.

mod conditions;
mod schedules;
mod sending;
mod tasks;

use serde_json::{Value, json};

use crate::support::partners::Partner;
use crate::support::*;

/// The settings of the endpoint `chat`, and of a rule that tells it. `rule` has further keys of that rule.
fn chat_settings(chat: &Partner, rule: &str) -> String {
    let url = format!("http://{}/hooks/SECRET_TOKEN", chat.address());
    format!("[endpoints.chat]\ntype = 'HTTP'\ncfg = {{ url = '{url}' }}\n[[alerts]]\nto = 'chat'\n{rule}\n")
}

/// A load of a position in an entity that nobody has loaded.
fn failing_load(id: &str, name: &str) -> String {
    inline_load(id, name, data(&(security("S1", "") + &position("SECRET_FUND", "S1", 1))).as_bytes(), &[])
}

fn text(alert: &Value) -> &str {
    alert["text"].as_str().unwrap()
}

/// The kind and the state of each alert, as in "failed raised".
fn states(alerts: &[Value]) -> Vec<String> {
    let field = |alert: &Value, name: &str| alert["alert"][name].as_str().unwrap().to_owned();
    alerts.iter().map(|alert| format!("{} {}", field(alert, "kind"), field(alert, "state"))).collect()
}

impl Home {
    /// Waits until the tasks that have ended were looked at, and the alerts about them were sent.
    #[track_caller]
    fn await_alerts(&self) {
        let unread = "SELECT count(*) FROM tasks, attention_mark WHERE state = 'failed' AND finished_at > reached";
        self.await_sql(unread, "0");
        self.await_sql("SELECT count(*) FROM open_tasks WHERE stream = 'eaglegate_alert'", "0");
    }

    #[track_caller]
    fn await_calm(&self) {
        eventually("all concerns to end", || {
            (self.must(&["alerts", "list"]) == "Nothing needs attention.\n").then_some(())
        });
        self.await_alerts();
    }
}
