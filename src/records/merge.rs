//! Merges an update into a stored record.
//!
//! A field that the update leaves out or leaves empty is kept, and a field that it marks as nil is removed. The items
//! of a list are all replaced. If the list has a key, only the items with the keys that were sent are replaced.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};

use super::Feed;
use super::nil::{is_blank, is_nil, write_without_nils};
use crate::formats::eagleml::data::is_list;
use crate::formats::xml::Element;

/// Returns the merged XML. Merging the same update again changes nothing.
pub fn merge(stored: &str, update: &str, feed: &Feed) -> String {
    let mut merged = String::with_capacity(stored.len().max(update.len()));
    merge_element(Element::new(stored), Element::new(update), feed, &mut merged);
    merged
}

fn merge_element(stored: Element<'_>, update: Element<'_>, feed: &Feed, out: &mut String) {
    if !update.has_children() {
        if update.value().is_some() || stored == update {
            return out.push_str(update.as_str());
        }
        write_start_tag(stored, update, out);
        return out.extend([stored.content(), "</", update.written_name(), ">"]);
    }
    if stored == update {
        return write_without_nils(update, out);
    }
    let (old, new, key) = (Children::of(stored), Children::of(update), feed.list_key(update.name()));
    // An element with text is a value, even if the text has markup in it. A value is replaced as a whole.
    if old.has_text || new.has_text || key.is_none() && feed.lists.iter().any(|list| list == update.name()) {
        return if is_blank(update) { out.push_str(stored.as_str()) } else { write_without_nils(update, out) };
    }
    write_start_tag(stored, update, out);
    let holds_items = key.is_some() || is_list(update, &[]);
    let is_item = |name: &str| holds_items || feed.repeated.iter().any(|each| each == name);
    let same_fields = old.list.len() == new.list.len() && old.list.iter().zip(&new.list).all(|(a, b)| a.0 == b.0);
    if same_fields && !new.list.iter().any(|(name, _)| is_item(name)) && new.are_distinct() {
        old.list.iter().zip(&new.list).for_each(|(old, new)| merge_field(old.1, new.1, feed, out));
    } else if let Some(key) = key {
        merge_keyed_items(&old, &new, key, out);
    } else {
        merge_children(&old, &new, is_item, feed, out);
    }
    out.extend(["</", update.written_name(), ">"]);
}

fn merge_field(stored: Element<'_>, update: Element<'_>, feed: &Feed, out: &mut String) {
    if !is_nil(update) {
        merge_element(stored, update, feed, out);
    }
}

/// Stored children keep their order. A sent item takes the place of the item that it replaces, and new fields come
/// last.
fn merge_children(
    old: &Children<'_>,
    new: &Children<'_>,
    is_item: impl Fn(&str) -> bool,
    feed: &Feed,
    out: &mut String,
) {
    let (old_by_name, new_by_name) = (old.by_name(), new.by_name());
    let mut replacements = Replacements::default();
    for (name, stored) in &old_by_name {
        let updates = new_by_name.get(name).map_or(&[][..], Vec::as_slice);
        let is_field = updates.len() == 1 && stored.len() == 1 && !is_item(name);
        if !is_field && !updates.iter().copied().all(is_blank) {
            replacements.0.insert(*name, (stored.len(), updates.iter().copied().collect()));
        }
    }
    for &(name, child) in &old.list {
        match (old_by_name[name].len(), new_by_name.get(name).map(Vec::as_slice)) {
            (1, Some([update])) if !is_item(name) => merge_field(child, *update, feed, out),
            _ => replacements.write(name, child, out),
        }
    }
    write_items(new.list.iter().filter(|(name, _)| !old_by_name.contains_key(name)).map(|(_, child)| *child), out);
}

fn merge_keyed_items<'a>(old: &Children<'_>, new: &Children<'a>, key: &str, out: &mut String) {
    let key_of = |item: Element<'_>| match key {
        "." => item.as_str().to_owned(),
        _ => item.child_value(key).unwrap_or_default().to_ascii_uppercase(),
    };
    let is_empty = |item: &Element<'_>| match item.has_children() {
        true => item.children().all(|field| field.name() == key || is_blank(field)),
        false => is_blank(*item),
    };
    let sent: Vec<(String, Element<'a>)> =
        new.list.iter().filter(|(_, item)| !is_empty(item)).map(|(_, item)| (key_of(*item), *item)).collect();
    let (stored, mut replacements) =
        (old.list.iter().map(|(_, item)| (key_of(*item), *item)).collect::<Vec<_>>(), Replacements::default());
    sent.iter().for_each(|(key, item)| replacements.0.entry(key.as_str()).or_default().1.push_back(*item));
    stored.iter().for_each(|(key, _)| _ = replacements.0.entry(key).and_modify(|(count, _)| *count += 1));
    stored.iter().for_each(|(key, item)| replacements.write(key, *item, out));
    write_items(sent.iter().filter(|(key, _)| !replacements.0[key.as_str()].1.is_empty()).map(|(_, item)| *item), out);
}

/// By name or key: how many stored items are still to be written, and the sent items that have not replaced one yet.
#[derive(Default)]
struct Replacements<'k, 'a>(HashMap<&'k str, (usize, VecDeque<Element<'a>>)>);

impl Replacements<'_, '_> {
    /// Writes the next sent item in place of a stored one. The last stored item is replaced by all sent items that
    /// remain.
    fn write(&mut self, key: &str, stored: Element<'_>, out: &mut String) {
        let Some((to_come, sent)) = self.0.get_mut(key) else { return out.push_str(stored.as_str()) };
        *to_come -= 1;
        while sent.pop_front_if(|item| is_nil(*item)).is_some() {}
        write_items(sent.drain(..if *to_come == 0 { sent.len() } else { sent.len().min(1) }), out);
    }
}

fn write_items<'a>(items: impl Iterator<Item = Element<'a>>, out: &mut String) {
    items.filter(|item| !is_nil(*item)).for_each(|item| write_without_nils(item, out));
}

fn write_start_tag(stored: Element<'_>, update: Element<'_>, out: &mut String) {
    out.push_str(update.start_tag().trim_end_matches('>'));
    if stored.start_tag() != update.start_tag() {
        write_kept_attributes(stored, update, out);
    }
    out.push('>');
}

/// Writes the stored attributes that the update lacks. Attributes are compared by namespace, since each sender chooses
/// its own prefixes.
fn write_kept_attributes(stored: Element<'_>, update: Element<'_>, out: &mut String) {
    let (old, new) = (Prefixes::of(stored), Prefixes::of(update));
    let updated: HashSet<_> = update.attributes().map(|(name, _)| new.qualify(name)).collect();
    // If the update binds a stored prefix to another namespace, the stored attributes get a new prefix that is made
    // from their namespace.
    let renamed = |prefix: &str| {
        let namespace = old.0.get(prefix).filter(|old| new.0.get(prefix).is_some_and(|new| new != *old))?;
        Some(format!("ns{:.16}", blake3::hash(namespace.as_bytes()).to_hex()))
    };
    let mut written = HashSet::new();
    for (name, value) in stored.attributes() {
        let name = match name.split_once(':') {
            Some(("xmlns", prefix)) if let Some(prefix) = renamed(prefix) => format!("xmlns:{prefix}"),
            _ if updated.contains(&old.qualify(name)) => continue,
            Some((prefix, local)) if let Some(prefix) = renamed(prefix) => format!("{prefix}:{local}"),
            _ => name.to_owned(),
        };
        if !updated.contains(&(None, name.as_str())) && written.insert(name.clone()) {
            out.extend([" ", &name, "=\"", &value, "\""]);
        }
    }
}

/// The namespaces that a start tag declares.
struct Prefixes<'a>(HashMap<&'a str, Cow<'a, str>>);

impl<'a> Prefixes<'a> {
    fn of(element: Element<'a>) -> Self {
        Self(element.attributes().filter_map(|(name, value)| Some((name.strip_prefix("xmlns:")?, value))).collect())
    }

    fn qualify(&self, name: &'a str) -> (Option<&str>, &'a str) {
        let qualified = name.split_once(':').and_then(|(prefix, local)| Some((Some(&**self.0.get(prefix)?), local)));
        qualified.unwrap_or((None, name))
    }
}

struct Children<'a> {
    list: Vec<(&'a str, Element<'a>)>,
    has_text: bool,
}

impl<'a> Children<'a> {
    fn of(parent: Element<'a>) -> Self {
        let list: Vec<_> = parent.children().map(|child| (child.name(), child)).collect();
        let markup: usize = list.iter().map(|(_, child)| child.as_str().len()).sum();
        Self { has_text: markup < parent.content().len() && !parent.content().trim_ascii().is_empty(), list }
    }

    fn are_distinct(&self) -> bool {
        let mut names: Vec<&str> = self.list.iter().map(|(name, _)| *name).collect();
        names.sort_unstable();
        names.windows(2).all(|pair| pair[0] != pair[1])
    }

    fn by_name(&self) -> HashMap<&'a str, Vec<Element<'a>>> {
        let mut by_name = HashMap::<_, Vec<_>>::with_capacity(self.list.len());
        self.list.iter().for_each(|&(name, child)| by_name.entry(name).or_default().push(child));
        by_name
    }
}
