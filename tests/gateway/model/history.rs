//! One random history, told to the model and to two nodes of the gateway.

use std::fmt::Write;

use chrono::{SecondsFormat, Utc};

use super::client::{self, OTHER_STREAM, USUAL_STREAM};
use super::input::Dice;
use super::store::{Outcome, Store};
use crate::support::*;

/// So many rounds share their keys.
const ROUNDS_IN_AN_ERA: usize = 10;

pub struct History {
    seed: u64,
    dice: Dice,
    model: Store,
    nodes: [Gateway; 2],
    replica: Gateway,
    /// The correlation id of each of the model's tasks.
    ids: Vec<String>,
    /// Earlier moments, each with the records that the model had then.
    moments: Vec<(String, Vec<String>)>,
    /// All that was sent, for the report of a mismatch.
    story: String,
}

/// A task that has been accepted, and what it must report. A retry that is refused reports only its failure.
type Expected = (usize, Option<Outcome>);

impl History {
    pub fn run(seed: u64, rounds: usize) {
        let (mut dice, home) = (Dice::new(seed), Home::new());
        // The first node has the real chunks in every other history, and the second never has.
        let divisors = [if seed.is_multiple_of(2) { "1" } else { "8000" }, dice.pick(&["500", "2000"])];
        let nodes = divisors.map(|divisor| home.start_with(&[("TEST_CHUNK_DIVISOR", divisor)]));
        let (model, ids, moments, story) = Default::default();
        let mut history = Self { seed, dice, model, nodes, replica: Gateway::start(), ids, moments, story };
        for round in 0..rounds {
            history.dice.era = round / ROUNDS_IN_AN_ERA;
            history.round(round % ROUNDS_IN_AN_ERA == 1);
        }
        history.conclude();
    }

    fn node(&mut self) -> &Gateway {
        &self.nodes[self.dice.below(2)]
    }

    fn tell(&mut self, line: impl std::fmt::Display) {
        writeln!(self.story, "{line}").unwrap();
    }

    fn round(&mut self, brings_referents: bool) {
        self.tell("--- The next round");
        let expected = match self.dice.below(8) {
            _ if brings_referents => vec![self.load(true)],
            0..3 => self.burst(1),
            3 | 4 => self.burst(5),
            5 => self.paused_burst(),
            _ => {
                self.tell("The lane is blocked, so that these share a commit");
                let _lane = self.nodes[0].home.block_lane();
                self.burst(5)
            }
        };
        expected.into_iter().for_each(|expected| self.compare_outcome(expected));

        let records = client::expected_records(&self.model);
        assert_same("the records", &records, &client::records(self.node(), ""));
        self.moments.push((Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true), records));
        if self.dice.one_in(4) {
            self.compare_replica();
        }
        if self.dice.one_in(5) {
            self.compare_past();
        }
    }

    /// Has tasks accepted one after the other, and waits for none. It retries and undoes only tasks that have ended.
    fn burst(&mut self, length: usize) -> Vec<Expected> {
        let mut ended: Vec<usize> = (0..self.ids.len()).rev().take(self.dice.pick(&[3, 10, 30])).collect();
        let mut step = |history: &mut Self| {
            let is_retry = history.dice.one_in(2);
            let fits = |task: &usize| !is_retry || history.model.tasks[*task].outcome.status == "FAILED";
            let targets: Vec<usize> = ended.iter().copied().filter(fits).collect();
            if targets.is_empty() || history.dice.below(10) < if is_retry { 3 } else { 7 } {
                return history.load(false);
            }
            let target = history.dice.pick(&targets);
            ended.retain(|task| *task != target);
            if is_retry { history.retry(target) } else { history.undo(target) }
        };
        (0..length).map(|_| step(self)).collect()
    }

    fn paused_burst(&mut self) -> Vec<Expected> {
        self.tell(format!("{USUAL_STREAM} is paused"));
        client::post(self.node(), &format!("streams/{USUAL_STREAM}/pause"));
        let expected = (0..4).map(|_| self.load(false)).collect();
        client::post(self.node(), &format!("streams/{USUAL_STREAM}/resume"));
        expected
    }

    fn load(&mut self, of_referents: bool) -> Expected {
        let files = if of_referents { self.dice.referents() } else { self.dice.files() };
        let (task, stream, is_padded) =
            (self.ids.len(), self.dice.pick(&[USUAL_STREAM, OTHER_STREAM]), self.dice.one_in(4));
        let id = format!("L{task}");
        self.tell(format!("Load {id} on {stream}{}", if is_padded { ", padded" } else { "" }));
        for (index, file) in files.iter().enumerate() {
            let transactions = file.text.split_once('\n').unwrap().1.trim_end_matches("</EagleML>").trim_end();
            self.tell(format!("File {index}{}\n{transactions}", if file.is_damaged { ", damaged" } else { "" }));
        }
        client::submit(self.node(), &id, &files, stream, is_padded);
        self.ids.push(id);
        (task, Some(self.model.load(&files)))
    }

    fn retry(&mut self, task: usize) -> Expected {
        self.tell(format!("Retry L{task}"));
        client::post(self.node(), &format!("tasks/L{task}/retry"));
        (task, self.model.retry(task))
    }

    fn undo(&mut self, target: usize) -> Expected {
        let (task, path) = (self.ids.len(), format!("tasks/{}/undo", self.ids[target]));
        let id = client::post(self.node(), &path)["correlationId"].as_str().unwrap().to_owned();
        self.tell(format!("Undo {} as {id}", self.ids[target]));
        self.ids.push(id);
        (task, Some(self.model.undo(target)))
    }

    fn compare_outcome(&mut self, (task, expected): Expected) {
        let id = self.ids[task].clone();
        let (found, tsr) = client::outcome(self.node(), &id);
        let Some(expected) = expected else { return assert_has(&tsr.to_string(), "has been undone") };
        let is_same = match self.model.tasks[task].undoes.map(|target| &self.model.tasks[target]) {
            Some(target) if target.touched.len() > target.changes.len() => {
                // A row that a load changed and changed back has left a trace only if a chunk ended in between.
                let count = |outcome: &Outcome, name: &str| outcome.counts.get(name).copied().unwrap_or_default();
                let surplus = |name: &str| count(&found, name).checked_sub(count(&expected, name));
                let traces = surplus("unchanged").zip(surplus("superseded")).map(|(one, other)| (one + other) as usize);
                ["added", "changed", "removed"].map(surplus) == [Some(0); 3]
                    && traces.is_some_and(|traces| traces <= target.touched.len() - target.changes.len())
            }
            _ => found == expected,
        };
        assert!(is_same, "the outcome of {id} differs.\n  The model: {expected:?}\nThe gateway: {found:?}\n{tsr}");
    }

    fn compare_replica(&mut self) {
        self.tell("The replica loads a delta");
        client::copy(&self.nodes[self.dice.below(2)], &self.replica, &[("DeltaBased", "Y"), ("DeltaBasedUID", "R")]);
        assert_same(
            "the replica's records",
            &client::expected_records(&self.model),
            &client::records(&self.replica, ""),
        );
    }

    fn compare_past(&mut self) {
        let round = self.dice.below(self.moments.len());
        let (moment, records) = self.moments[round].clone();
        let found = client::records(self.node(), &format!("&asof={moment}"));
        assert_same(&format!("the records as of round {}", round + 1), &records, &found);
    }

    fn conclude(&mut self) {
        self.compare_replica();
        assert_same(
            "the versions",
            &client::expected_versions(&self.model, &self.ids),
            &client::versions(&self.nodes[0]),
        );
        let fresh = Gateway::start();
        client::copy(&self.nodes[0], &fresh, &[]);
        assert_same(
            "the records of a full extract",
            &client::expected_records(&self.model),
            &client::records(&fresh, ""),
        );
        let (tasks, records, versions) = (self.ids.len(), self.model.rows.len(), self.model.versions.len());
        println!("Seed {}: {tasks} tasks, {records} records, {versions} versions", self.seed);
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The history:\n{}To repeat it: scripts/model 1 {}", self.story, self.seed);
        }
    }
}

#[track_caller]
fn assert_same(what: &str, expected: &[String], found: &[String]) {
    let surplus = |of: &[String], over: &[String]| {
        let mut rest = of.to_vec();
        over.iter().for_each(|line| _ = rest.iter().position(|each| each == line).map(|index| rest.remove(index)));
        rest.join("\n")
    };
    assert!(
        expected == found,
        "{what} differ.\nOnly in the model:\n{}\nOnly in the gateway:\n{}",
        surplus(expected, found),
        surplus(found, expected)
    );
}
