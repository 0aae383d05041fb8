//! The task parameters of a message. Taking one marks it as known. All problems are collected, for one refusal.

use crate::formats::eagleml::{Code, Parameter, Reason};
use crate::platform::definitions::suggestion;

pub struct Parameters<'a> {
    untaken: Vec<&'a Parameter>,
    known: Vec<&'a str>,
    pub reasons: Vec<Reason>,
}

impl<'a> Parameters<'a> {
    pub fn new(given: &'a [Parameter]) -> Self {
        Self { untaken: given.iter().collect(), known: Vec::with_capacity(16), reasons: Vec::new() }
    }

    /// A default replaces a parameter that is missing or empty.
    pub fn add_defaults(&mut self, defaults: &'a [Parameter]) {
        for default in defaults {
            self.untaken.retain(|given| !given.value.is_empty() || !given.name.eq_ignore_ascii_case(&default.name));
            self.untaken.extend((!self.has(&default.name)).then_some(default));
        }
    }

    /// An empty value counts as missing, because clients fill in templates and leave the unused parameters empty.
    pub fn take(&mut self, name: &'a str) -> Option<&'a str> {
        let miscased = self.untaken.iter().find(|each| each.name != name && each.name.eq_ignore_ascii_case(name));
        if let Some(given) = miscased.map(|parameter| &parameter.name) {
            self.refuse(Code::BadParameter, format!("Parameter names are case-sensitive: write {name}, not {given}."));
        }
        self.take_in_any_case(name).filter(|value| !value.is_empty())
    }

    pub fn take_in_any_case(&mut self, name: &'a str) -> Option<&'a str> {
        if !self.known.contains(&name) {
            self.known.push(name);
        }
        let mut taken = self.untaken.extract_if(.., |each| each.name.eq_ignore_ascii_case(name));
        let first = taken.next()?;
        if taken.filter(|other| other.value != first.value).count() > 0 {
            self.refuse(Code::BadParameter, format!("{name} is given more than once, with different values."));
        }
        Some(&first.value)
    }

    /// Takes a parameter whose value must be one of `choices`, in any letter case.
    pub fn choice<T: Copy>(&mut self, name: &'a str, choices: &[(&str, T)]) -> Option<T> {
        let given = self.take(name)?;
        self.choose(name, given, choices)
    }

    pub fn choose<T: Copy>(&mut self, name: &str, given: &str, choices: &[(&str, T)]) -> Option<T> {
        let chosen = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(given));
        if chosen.is_none() {
            let choices: Vec<&str> = choices.iter().map(|(choice, _)| *choice).collect();
            self.refuse(
                Code::BadParameter,
                format!("{name} is \"{given:.200}\", but must be one of {}.", choices.join(", ")),
            );
        }
        chosen.map(|(_, value)| *value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.untaken.iter().any(|each| each.name.eq_ignore_ascii_case(name))
    }

    pub fn refuse(&mut self, code: Code, description: impl ToString) {
        self.reasons.push(Reason::error(code, description));
    }

    pub fn is_refused(&self) -> bool {
        self.reasons.iter().any(Reason::is_error)
    }

    /// Adds a reason for each parameter that no check has taken, unless it is `ignored`.
    pub fn report_unknown(&mut self, ignored: &[String], reason: impl Fn(String) -> Reason) {
        for Parameter { name, .. } in self.untaken.drain(..).filter(|each| !ignored.contains(&each.name)) {
            let hint = Some(suggestion(name, self.known.iter().copied())).filter(|hint| !hint.is_empty());
            let hint = hint.unwrap_or_else(|| format!(" Known here are {}.", self.known.join(", ")));
            self.reasons.push(reason(format!("The parameter \"{name:.200}\" is unknown.{hint}")));
        }
    }
}
