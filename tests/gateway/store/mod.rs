//! Examples of the record store's rules, with their messages, and of what the model does not reach.

mod feeds;
mod finding;
mod positions;
mod retries;
mod transactions;
mod values;
mod versions;

use reqwest::Method;
use serde_json::Value;

use crate::support::*;

const REINSERT: &str = "<header><processingOptions>REINSERT</processingOptions>";

/// `name=value` pairs, apart by spaces, as elements.
fn fields(pairs: &str) -> String {
    let pairs = pairs.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(name, value)| format!("<{name}>{value}</{name}>")).collect()
}

fn object(name: &str, pairs: &str) -> String {
    transaction("", name, &fields(pairs))
}

fn price(security_ids: &str, amount: &str) -> String {
    transaction("", "issuePrice", &format!("{security_ids}{DAY}<price>{amount}</price>"))
}

fn xref(id: &str, kind: &str) -> String {
    format!("<xrefIdentifiers><xId><xId>{id}</xId><xIdType>{kind}</xIdType></xId></xrefIdentifiers>")
}

fn fund_with_account(id: &str, account: &str) -> String {
    let xref = fields(&format!("xrefAccountId={account} xrefAccountIdType=BANK"));
    transaction(
        "",
        "entity",
        &format!("<entityId>{id}</entityId><entityXrefs><entityXref>{xref}</entityXref></entityXrefs>"),
    )
}

/// A gateway with the funds F and G, and the securities A and B.
fn with_book() -> Gateway {
    let gateway = Gateway::start();
    gateway.load(&[entity("F"), entity("G"), security("A", ""), security("B", "")].concat());
    gateway
}

impl Gateway {
    /// The sorted values of an element, in what the data service gives for a resource and its filters.
    #[track_caller]
    fn values(&self, query: &str, name: &str) -> String {
        let answer =
            self.get(&format!("/eagle/v2/{query}{}outputformat=eagleml", if query.contains('?') { '&' } else { '?' }));
        assert_eq!(answer.code, 200, "{}", answer.body);
        texts(&answer.body, name)
    }

    #[track_caller]
    fn load_as(&self, id: &str, transactions: &str) -> Answer {
        self.run(inline_load(id, "input.xml", data(transactions).as_bytes(), &[]))
    }

    #[track_caller]
    fn fails(&self, transactions: &str, code: i32, part: &str) -> Answer {
        self.run(data(transactions)).expect("FAILED").says(code, part)
    }

    /// The counts of a task that are not zero, such as `added=1 removed=2`.
    #[track_caller]
    fn changes(&self, status: &Answer) -> String {
        let request = self.request(ADMIN, Method::GET, &format!("/eagle/v2/tasks/{}", status.text("correlationId")));
        let tsr = Answer::of(request.header("Accept", "application/json")).json();
        let counts = tsr["changes"].as_object().unwrap().iter().filter(|(_, count)| **count != 0);
        counts.map(|(name, count)| format!("{name}={count}")).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn versions(&self, resource: &str, filters: &str) -> Vec<Value> {
        self.get(&format!("/eagle/v2/{resource}/versions?{filters}")).json()["versions"].as_array().unwrap().clone()
    }

    #[track_caller]
    fn undo(&self, id: &str) -> Answer {
        let started = Answer::of(self.request(ADMIN, Method::POST, &format!("/eagle/v2/tasks/{id}/undo")));
        self.await_task(&started.text("correlationId"))
    }
}
