//! Evaluates JSON paths as the adapter's library, Jayway JsonPath, does. A path that would mean something else here is
//! refused.
//!
//! serde_json_path follows RFC 9535, where `[?(…)]` tests the values of an object. Jayway tests the object itself.

use std::sync::LazyLock;

use anyhow::{anyhow, ensure};
use regex::{Captures, Regex};
use serde_json::Value;
use serde_json_path::JsonPath;

/// Nesting is limited, because the parser of paths recurses and backtracks.
const MAX_DEPTH: usize = 6;

pub(super) struct Path {
    steps: Vec<Step>,
    /// Whether the path can have at most one result.
    pub is_singular: bool,
}

enum Step {
    Select(JsonPath),
    Test(JsonPath),
}

impl Path {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let text = text.trim();
        let syntax = without_strings(text);
        let brackets = outer_brackets(&syntax)?;
        parse(text)?;
        let (mut steps, mut start) = (Vec::new(), 1);
        for (open, close) in brackets {
            let inside = syntax[open + 1..close].trim();
            // Jayway has no filter without parentheses, so such a filter keeps the meaning that the RFC gives it.
            if inside.strip_prefix('?').is_some_and(|test| test.trim_start().starts_with('(')) {
                ensure!(
                    !syntax[..open].ends_with(".."),
                    "a test right after .. is not supported; name the field before it"
                );
                ensure!(
                    !inside[1..].contains(['$', '?', ',']),
                    "$, a comma or another test inside a test is not supported"
                );
                steps.push(Step::Select(parse(&format!("${}", &text[start..open]))?));
                steps.push(Step::Test(parse(&format!("${}", with_loose_equality(&text[open..=close])))?));
                start = close + 1;
            }
            let is_merging = close + 1 == text.len() && inside.starts_with(['\'', '"']) && inside.contains(',');
            ensure!(!is_merging, "several names at the end of a path are not supported");
        }
        steps.push(Step::Select(parse(&format!("${}", &text[start..]))?));
        // RFC 9535 lets a path be compared only if it can have no more than one result.
        Ok(Self { steps, is_singular: JsonPath::parse(&format!("$[?{text}==0]")).is_ok() })
    }

    pub fn query<'a>(&self, message: &'a Value) -> Vec<&'a Value> {
        let apply = |step: &Step, node: &'a Value| match step {
            Step::Test(test) if node.is_object() => {
                let is_passed = !test.query(&Value::Array(vec![node.clone()])).is_empty();
                Vec::from_iter(is_passed.then_some(node))
            }
            Step::Select(path) | Step::Test(path) => path.query(node).all(),
        };
        self.steps
            .iter()
            .fold(vec![message], |nodes, step| nodes.into_iter().flat_map(|node| apply(step, node)).collect())
    }
}

fn parse(text: &str) -> anyhow::Result<JsonPath> {
    JsonPath::parse(text).map_err(|error| anyhow!("the filter is no JSON path, or uses what only Jayway has: {error}"))
}

const STRING: &str = r#"'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*""#;

/// Replaces each quoted string by as many quote marks, so that its content is not taken for syntax and all offsets stay
/// the same.
fn without_strings(text: &str) -> String {
    static STRINGS: LazyLock<Regex> = LazyLock::new(|| Regex::new(STRING).expect("the pattern is valid"));
    STRINGS.replace_all(text, |found: &Captures<'_>| "'".repeat(found[0].len())).into_owned()
}

/// Rewrites comparisons with a number so that 7 and '7' are equal, as they are in Jayway.
fn with_loose_equality(test: &str) -> String {
    static COMPARISONS: LazyLock<Regex> = LazyLock::new(|| {
        let (field, number) = (r"@(?:\.\w+|\[[^\]]*\])*", r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?");
        let value = format!(r#"'{number}'|"{number}"|{number}\b"#);
        let both_orders = format!(r"({field})\s*([=!]=)\s*({value})|({value})\s*([=!]=)\s*({field})");
        Regex::new(&format!("{both_orders}|{STRING}")).expect("the pattern is valid")
    });
    let loosen = |found: &Captures<'_>| {
        let part = |first, second| found.get(first).or(found.get(second)).map(|part| part.as_str());
        let (Some(field), Some(operator), Some(value)) = (part(1, 6), part(2, 5), part(3, 4)) else {
            return found[0].to_owned();
        };
        let (number, joint) = (value.trim_matches(['\'', '"']), if operator == "==" { "||" } else { "&&" });
        format!("({field}{operator}{number} {joint} {field}{operator}'{number}')")
    };
    COMPARISONS.replace_all(test, loosen).into_owned()
}

/// Returns where each outermost pair of brackets opens and closes.
fn outer_brackets(syntax: &str) -> anyhow::Result<Vec<(usize, usize)>> {
    let (mut open, mut pairs) = (Vec::new(), Vec::new());
    for (index, bracket) in syntax.match_indices(['(', '[', ')', ']']) {
        match bracket {
            "(" | "[" => open.push(index),
            _ => pairs.extend(open.pop().filter(|_| open.is_empty()).map(|start| (start, index))),
        }
        ensure!(open.len() <= MAX_DEPTH, "the filter has brackets more than {MAX_DEPTH} deep");
    }
    Ok(pairs)
}
