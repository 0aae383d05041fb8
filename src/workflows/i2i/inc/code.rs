//! The statements of Eagle's rule language, as far as they assign a literal.

use std::sync::LazyLock;

use regex::Regex;

use super::markup::{Item, Statement};

/// A quote reaches no further than its line, so that a stray one cannot hide the statements after it.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"//[^\n]*|/\*(?s:.*?)(?:\*/|\z)|'(?:[^'\n]|'')*'|"[^"\n]*"|:=|\w+|\S"#).expect("the pattern is valid")
});

pub(super) fn statements(code: &str, mut line: usize, in_condition: bool) -> Vec<Statement> {
    let (mut statements, mut tokens, mut depth, mut counted) = (Vec::new(), Vec::new(), 0_usize, 0);
    let found = TOKEN.find_iter(code).map(|token| (token.as_str(), token.start()));
    for (token, start) in found.filter(|(token, _)| !is_comment(token)).chain([(";", code.len())]) {
        if tokens.is_empty() {
            (line, counted) = (line + code[counted..start].matches('\n').count(), start);
        }
        let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(token));
        let closes = is_one_of(&["}", "end", "endif", "endfor", "endwhile"]) && tokens.last() != Some(&":");
        if token != ";" && !closes {
            depth += usize::from(is_one_of(&["{", "then", "do"]));
            tokens.push(token);
        } else if !tokens.is_empty() {
            statements.push(Statement { item: item(&tokens), line, is_conditional: in_condition || depth > 0 });
            tokens.clear();
        }
        depth = depth.saturating_sub(closes.into());
    }
    statements
}

/// A comment that is never closed counts as code, because it would hide all the rest.
fn is_comment(token: &str) -> bool {
    token.starts_with("//") || token.starts_with("/*") && token.ends_with("*/")
}

fn item(tokens: &[&str]) -> Item {
    let assignment = match *tokens {
        [":", name, ":", ":=", value] => Some(name.to_owned()).zip(literal(value)),
        [call, "(", name, ",", value, ")"] if call.eq_ignore_ascii_case("CreateVariable") => {
            literal(name).zip(literal(value))
        }
        _ => None,
    };
    assignment.map_or_else(|| Item::Other(tokens.join(" ")), |(name, value)| Item::Assign(name.trim().into(), value))
}

/// The value of a quoted text, a whole number, or NULL, which is empty.
pub(super) fn literal(text: &str) -> Option<String> {
    let token = TOKEN.find(text).map(|token| token.as_str()).filter(|token| *token == text)?;
    let inside = |quote: char| token.strip_prefix(quote)?.strip_suffix(quote);
    let bare = || match token {
        _ if token.eq_ignore_ascii_case("NULL") => Some(""),
        _ => Some(token).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit())),
    };
    inside('\'').map(|text| text.replace("''", "'")).or_else(|| inside('"').or_else(bare).map(str::to_owned))
}
