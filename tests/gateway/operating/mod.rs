//! What operators do: look, steer, schedule, prune and monitor.

mod console;
mod monitoring;
mod reload;
mod retention;
mod schedules;
mod searching;
mod steering;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const WORKFLOWS: &str = "eagle_ml-2-0_default_cm_execwkfl";
const FRONT_DOOR: &str = "eagle_ml-2-0_default_cm_control_message";

fn folder_sink(name: &str) -> Value {
    json!({"sink": name, "type": "file", "cfg": {"location": name}})
}

/// A load of a position in an entity that nobody has loaded.
fn failing_load(id: &str, entity_id: &str) -> String {
    inline_load(id, "positions.xml", data(&(security("S1", "") + &position(entity_id, "S1", 1))).as_bytes(), &[])
}

impl Gateway {
    #[track_caller]
    fn page(&self, user: (&str, &str), path: &str) -> Answer {
        Answer::of(self.on_admin_listener(Method::GET, path).basic_auth(user.0, Some(user.1)))
    }

    /// What `tasks` lists for these arguments.
    #[track_caller]
    fn tasks(&self, arguments: &[&str]) -> Vec<Value> {
        serde_json::from_str(&self.home.must(&[&["tasks", "--json"], arguments].concat())).unwrap()
    }

    #[track_caller]
    fn ids(&self, arguments: &[&str]) -> String {
        self.tasks(arguments).iter().map(|task| task["reference"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn await_state(&self, id: &str, state: &str) -> Value {
        let find =
            || self.tasks(&["--id", id]).into_iter().find(|task| task["reference"] == id && task["state"] == state);
        eventually(&format!("{id} to be {state}"), find)
    }

    #[track_caller]
    fn await_tally(&self) {
        self.home.await_sql("SELECT count(*) FROM tasks, walks WHERE name = 'tally' AND finished_at > reached", "0");
    }
}

#[track_caller]
fn refuses(home: &Home, arguments: &[&str], cause: &str) {
    let (succeeded, output) = home.run(arguments);
    assert!(!succeeded, "{arguments:?}: {output}");
    assert_has(&output, cause);
}
