//! A hub and its spokes, each a process with its own database.

mod choice;
mod configuration;
mod faults;
mod ways;

use crate::support::*;

const RULES: &str = "dynamic/msgcenter";
const DELTA: (&str, &str) = ("ProfileName", "eagle_wrf_i2i_delta");

fn i2i(id: &str, more: &[(&str, &str)]) -> String {
    rtr(id, &[&[("ActionType", "EXECUTE"), ("WorkflowName", "eagle_wrf_i2i")], more].concat())
}

fn code(settings: &[(&str, &str)]) -> String {
    let lines: String = settings.iter().map(|(name, value)| format!(":{name}: := '{value}';\n")).collect();
    format!("<CODE>\n{lines}</CODE>\n")
}

fn block(attributes: &str, content: &str) -> String {
    format!("<SPOKE {attributes}>\n{content}</SPOKE>\n")
}

fn environment(region: &str) -> Home {
    Home::new()
        .with("eaglegate.toml", format!("region = '{region}'\nlease = '2s'"))
        .with("streams/eagle_wrf_i2i_message_distribution.toml", "longest_retry_delay = '200ms'")
}

/// The settings that lead to this gateway's web service.
fn service_of(gateway: &Gateway, (user, password): (&str, &str)) -> String {
    let url = format!("{}/EagleMLWebService20", gateway.url);
    code(&[("w_i2i_web_service_url", &url), ("w_i2i_web_service_user", user), ("w_i2i_web_service_pass", password)])
}

fn price(security_ids: &str, amount: u32) -> String {
    transaction("", "issuePrice", &format!("{security_ids}{DAY}<price>{amount}</price>"))
}

/// Two funds, with a record of each way of keying.
fn book() -> String {
    let records = [
        entity("F"),
        entity("G"),
        security("A", "<isin>US1</isin><issueName>S&amp;P caf\u{e9}</issueName>"),
        security("B", ""),
        price("<isin>US1</isin>", 1),
        batch_row("F", "A", 1),
        batch_row("F", "B", 2),
        batch_row("G", "A", 3),
        trade("T1", &format!("<entityId>F</entityId>{}", primary_id("A"))),
        trade("T2", &format!("<entityId>G</entityId>{}", primary_id("B"))),
    ];
    records.concat()
}

impl Home {
    fn rules(&self, file: &str, content: &str) {
        self.clone().with(&format!("{RULES}/{file}"), content);
    }

    fn be_hub(&self, blocks: &str) {
        self.rules("customer/i2i_config_hub.inc", &code(&[("W_I2I_IS_HUB", "YES")]));
        self.rules("customer/i2i_spokes_map.inc", blocks);
    }

    fn be_spoke(&self, settings: &str) {
        self.rules("customer/i2i_config_spoke.inc", &(code(&[("W_I2I_IS_SPOKE", "YES")]) + settings));
    }
}

impl Gateway {
    #[track_caller]
    fn push(&self, sid: &str, more: &[(&str, &str)]) -> Answer {
        self.run(i2i("PUSH_{GUID}", &[&[("SpokeSID", sid)], more].concat()))
    }

    #[track_caller]
    fn pull(&self, more: &[(&str, &str)]) -> Answer {
        self.run(i2i("PULL_{GUID}", more))
    }

    /// The transactions of a generic extract, without the aliases, which each environment gives out itself.
    #[track_caller]
    fn content(&self, filters: &[(&str, &str)]) -> Vec<String> {
        let archive = self.extract_all(filters);
        let files = if archive.is_empty() { Vec::new() } else { unzip(&archive) };
        let alias = regex::Regex::new("<securityAlias>[0-9]+</securityAlias>").unwrap();
        let mut lines: Vec<String> =
            files.iter().flat_map(|(_, text)| text.lines()).map(|line| alias.replace(line, "").into()).collect();
        lines.sort();
        lines
    }

    #[track_caller]
    fn assert_follows(&self, hub: &Gateway, filters: &[(&str, &str)]) {
        assert_eq!(self.content(&[]), hub.content(filters));
    }
}

/// A hub with [`book`] and its spoke `S1`, linked over the web service.
struct Pair {
    hub: Gateway,
    spoke: Gateway,
}

impl Pair {
    fn start() -> Self {
        let pair = Self { hub: environment("HUB").start(), spoke: environment("S1").start() };
        pair.hub.add_user("s1", "spoke");
        pair.spoke.add_user("hub", "load");
        pair.link("", "");
        pair.hub.load(&book());
        pair
    }

    fn link(&self, on_hub: &str, on_spoke: &str) {
        let own = code(&[("w_i2i_spoke_user", "s1")]) + &service_of(&self.spoke, ("hub", "sésame"));
        self.hub.home.be_hub(&block("SID='S1'", &(own + on_hub)));
        self.spoke.home.be_spoke(&(service_of(&self.hub, ("s1", "sésame")) + on_spoke));
    }

    /// A run that the hub starts, or else the spoke.
    #[track_caller]
    fn run(&self, by_push: bool, more: &[(&str, &str)]) -> Answer {
        if by_push { self.hub.push("S1", more) } else { self.spoke.pull(more) }
    }
}
