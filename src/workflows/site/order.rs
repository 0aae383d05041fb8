//! Puts the steps of a workflow into an order in which they can run.

use super::step::{Source, StepDefinition, Work};
use crate::platform::definitions::Problems;

/// Keeps the order of the file wherever it can. Returns `None` if the steps wait for each other.
pub(super) fn in_order(mut left: Vec<StepDefinition>, problems: &mut Problems) -> Option<Vec<StepDefinition>> {
    let mut ordered: Vec<StepDefinition> = Vec::with_capacity(left.len());
    while !left.is_empty() {
        let is_placed = |name: &String| ordered.iter().any(|step| step.name == *name);
        let Some(next) = left.iter().position(|step| step.after.iter().all(is_placed)) else {
            let cycle = cycle(&left);
            let names: Vec<&str> = cycle.iter().chain(cycle.first()).map(|step| step.name.as_str()).collect();
            problems.add(&cycle.first()?.place, format!("the steps form a cycle: {}", names.join(" after ")));
            return None;
        };
        ordered.push(left.remove(next));
    }
    // A step that needs data needs it of the step whose result it takes, and a retry must run that one again.
    for index in (0..ordered.len()).rev() {
        let (earlier, rest) = ordered.split_at_mut(index);
        if let StepDefinition {
            needs_data: true, work: Work::Request { input: Some(Source::Step(name)), .. }, ..
        } = &rest[0]
        {
            earlier.iter_mut().filter(|step| step.name == *name).for_each(|step| step.needs_data = true);
        }
    }
    Some(ordered)
}

/// Each of these steps waits for another of them, so a walk along `after` comes back to where it has been.
fn cycle(steps: &[StepDefinition]) -> Vec<&StepDefinition> {
    let mut walk: Vec<&StepDefinition> = Vec::new();
    let mut next = steps.first();
    while let Some(step) = next {
        if let Some(start) = walk.iter().position(|seen| seen.name == step.name) {
            return walk.split_off(start);
        }
        walk.push(step);
        next = steps.iter().find(|other| step.after.contains(&other.name));
    }
    walk
}
