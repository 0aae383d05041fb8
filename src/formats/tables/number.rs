//! Numbers as people and spreadsheets write them.

const CURRENCY_SIGNS: [char; 4] = ['$', '€', '£', '¥'];
/// These can only separate thousands, whereas a point or a comma may also be the decimal mark.
const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// Appends the number as EagleML has it, with all its digits. Returns false, and appends nothing, if the text is not a
/// number with this decimal mark.
pub(super) fn write(text: &str, has_decimal_comma: bool, out: &mut String) -> bool {
    let (mark, other) = if has_decimal_comma { (',', '.') } else { ('.', ',') };
    let (is_negative, text) = without_sign(text);
    let (text, exponent) =
        text.split_at(text.bytes().position(|byte| matches!(byte, b'e' | b'E')).unwrap_or(text.len()));
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let is_number = whole.len() + fraction.len() > 0
        && is_digits(fraction)
        && (is_digits(whole) || is_grouped(whole, other))
        && (exponent.is_empty() || exponent[1..].parse::<i16>().is_ok());
    if is_number {
        out.push_str(if is_negative { "-" } else { "" });
        out.push_str(if whole.is_empty() { "0" } else { "" });
        out.extend(whole.chars().filter(char::is_ascii_digit));
        out.extend([if fraction.is_empty() { "" } else { "." }, fraction, exponent]);
    }
    is_number
}

/// Takes off a currency sign and one sign: `-5`, `5-`, `(5)` or `+5`. Returns whether the number is negative.
fn without_sign(text: &str) -> (bool, &str) {
    fn bare(text: &str) -> &str {
        text.trim_matches(|each: char| each.is_whitespace() || CURRENCY_SIGNS.contains(&each))
    }
    let (text, minus) = (bare(text), ['-', '−']);
    let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
    match text.strip_prefix(minus).or(text.strip_suffix(minus)).or_else(in_brackets) {
        Some(amount) => (true, bare(amount)),
        None => (false, text.strip_prefix('+').map_or(text, bare)),
    }
}

/// Whether the digits stand in groups of three, or in India's groups of two before the last three.
fn is_grouped(whole: &str, other_mark: char) -> bool {
    let mark = whole.chars().find(|each| *each == other_mark || GROUP_MARKS.contains(each));
    let Some((mark, (leading, last))) = mark.and_then(|mark| Some((mark, whole.rsplit_once(mark)?))) else {
        return false;
    };
    let has_groups_of = |size: usize| {
        let mut groups = leading.split(mark);
        let is_first = |group: &str| (1..=size).contains(&group.len()) && !group.starts_with('0') && is_digits(group);
        groups.next().is_some_and(is_first) && groups.all(|group| group.len() == size && is_digits(group))
    };
    last.len() == 3 && is_digits(last) && (has_groups_of(3) || has_groups_of(2))
}

pub(super) fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
