//! Merges an update into a stored record: what the update leaves out is kept, and lists are united.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use crate::eagleml::data::is_list;
use crate::xml::Element;

/// `lists` names the elements whose children are list items. Merging an update again changes nothing.
pub fn merge(stored: &str, update: &str, lists: &[String]) -> String {
    let mut merged = String::with_capacity(stored.len().max(update.len()));
    merge_element(Element::new(stored), Element::new(update), lists, &mut merged);
    merged
}

fn merge_element(stored: Element<'_>, update: Element<'_>, lists: &[String], out: &mut String) {
    if stored == update || !stored.has_children() {
        return out.push_str(update.as_str());
    }
    let (old, new) = (Children::of(stored), Children::of(update));
    // Text is a value, also when it has markup in it, and values are replaced whole.
    if old.has_text || new.has_text {
        return out.push_str(update.as_str());
    }
    write_start_tag(stored, update, out);
    let same_fields = old.list.len() == new.list.len() && old.list.iter().zip(&new.list).all(|(a, b)| a.0 == b.0);
    if same_fields && !is_list(update, lists) && new.are_distinct() {
        old.list.iter().zip(&new.list).for_each(|(old, new)| merge_element(old.1, new.1, lists, out));
    } else {
        merge_children(&old, &new, is_list(stored, lists), lists, out);
    }
    out.extend(["</", update.written_name(), ">"]);
}

/// Stored children keep their places. New list items follow the last of their name, and new fields come at the end.
fn merge_children(old: &Children<'_>, new: &Children<'_>, is_list: bool, lists: &[String], out: &mut String) {
    let (old_by_name, new_by_name) = (old.by_name(), new.by_name());
    let mut seen = HashMap::<&str, usize>::new();
    for &(name, child) in &old.list {
        let (siblings, updates) = (&old_by_name[name], new_by_name.get(name).map_or(&[][..], Vec::as_slice));
        if let ([_], [update], false) = (siblings.as_slice(), updates, is_list) {
            merge_element(child, *update, lists, out);
            continue;
        }
        out.push_str(child.as_str());
        let count = seen.entry(name).or_default();
        *count += 1;
        if *count == siblings.len() {
            write_new_items(siblings, updates, out);
        }
    }
    out.extend(new.list.iter().filter(|(name, _)| !old_by_name.contains_key(name)).map(|(_, child)| child.as_str()));
}

fn write_new_items(stored: &[Element<'_>], updates: &[Element<'_>], out: &mut String) {
    let mut unmatched = HashMap::<Element<'_>, usize>::new();
    stored.iter().for_each(|item| *unmatched.entry(*item).or_default() += 1);
    for item in updates {
        match unmatched.get_mut(item) {
            Some(count @ 1..) => *count -= 1,
            _ => out.push_str(item.as_str()),
        }
    }
}

fn write_start_tag(stored: Element<'_>, update: Element<'_>, out: &mut String) {
    out.push_str(update.start_tag().trim_end_matches('>'));
    if stored.start_tag() != update.start_tag() {
        write_kept_attributes(stored, update, out);
    }
    out.push('>');
}

/// An attribute is known by its namespace, and not by the prefix that each sender happened to choose.
fn write_kept_attributes(stored: Element<'_>, update: Element<'_>, out: &mut String) {
    let (old, new) = (Prefixes::of(stored), Prefixes::of(update));
    let updated: HashSet<_> = update.attributes().map(|(name, _)| new.qualify(name)).collect();
    // A prefix that the update binds to another namespace gives way to one that is made from its own.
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
