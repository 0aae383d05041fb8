//! Writes an alert as a mail, and as JSON for a chat tool.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Alert, Occasion};
use crate::delivery::transport::{MessageIds, Notice};
use crate::workflows::Definitions;

/// What people are told. Any text that is not the gateway's own must be [`quoted`] in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wording {
    pub what: String,
    pub why: String,
    pub advice: String,
    /// The path of the console's page that shows more.
    pub page: String,
    pub correlation_id: Option<String>,
}

/// Puts a text between backticks, inside which chat tools show markup as it is written.
pub fn quoted(text: &str) -> String {
    let breaks_out =
        |each: char| each.is_control() || matches!(each, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    format!("`{}`", format!("{:.500}", text.trim()).replace('`', "'").replace(breaks_out, " ").replace('\\', "/"))
}

/// Even between backticks, some chat tools act on `<!channel>`, `@name` and URLs. A space of no width breaks them up.
fn for_chat(text: &str) -> String {
    text.replace('<', "‹").replace('>', "›").replace('@', "@\u{200b}").replace("://", ":\u{200b}//")
}

impl Alert {
    /// `console` is the URL at which people reach the console.
    pub(super) fn notice(&self, definitions: &Definitions, console: &str, id: &str, ids: MessageIds) -> Notice {
        let Wording { what, why, advice, page, correlation_id } = &self.wording;
        let link = format!("{}{page}", console.trim_end_matches('/'));
        let since = self.since.with_timezone(&definitions.time_zone).format("%Y-%m-%d %H:%M %Z");
        let start = match self.occasion {
            Occasion::Raised | Occasion::Test => "",
            Occasion::Repeated => "Again: ",
            Occasion::Recovered => "Recovered: ",
        };
        let title = format!("[eaglegate {}] {start}{what}", definitions.region);
        let is_counted = self.count > 1 && self.occasion != Occasion::Recovered;
        let lines = [
            Some(title.clone()),
            is_counted.then(|| format!("This is the latest of {} with the same cause since {since}.", self.count)),
            (!why.is_empty()).then(|| format!("Why: {why}")),
            (!advice.is_empty()).then(|| format!("What to do: {advice}")),
        ];
        let text = lines.into_iter().flatten().collect::<Vec<_>>().join("\n");
        // The fields are nested, because chat tools give keys such as `title` and `type` meanings of their own.
        let fields = json!({
            "id": id, "state": self.occasion, "kind": self.topic, "region": definitions.region, "streams": self.streams,
            "count": self.count, "since": self.since, "correlationId": correlation_id,
            "what": what, "why": why, "advice": advice, "link": link,
        });
        let json = json!({"text": format!("{}\n{link}", for_chat(&text)), "alert": fields});
        Notice { subject: title.replace('`', ""), text: format!("{text}\n\n{link}\n"), json, ids }
    }
}
