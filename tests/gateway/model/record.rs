//! Records as the model sees them, read by an independent parser, and how they merge.

use std::fmt;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Element {
    pub name: String,
    pub text: String,
    pub is_nil: bool,
    pub children: Vec<Element>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Add,
    Update,
    Reinsert,
    Delete,
    /// `updateSwitch` `D`, which takes only its own object out of a transaction or a batch.
    DeleteObject,
}

#[derive(Clone, Debug)]
pub struct Record {
    /// Its file, and its number there.
    pub origin: (usize, usize),
    pub action: Action,
    pub batch_key: Option<String>,
    pub transaction_id: Option<String>,
    /// Its place among the objects of its transaction, and how many those are.
    pub place: usize,
    pub objects: usize,
    pub is_history_only: bool,
    pub object: Element,
}

impl Record {
    pub fn feed(&self) -> &str {
        &self.object.name
    }

    pub fn is_deletion(&self) -> bool {
        matches!(self.action, Action::Delete | Action::DeleteObject)
    }
}

pub fn read(file: usize, text: &str) -> Vec<Record> {
    let mut records = Vec::new();
    for transaction in Element::of(roxmltree::Document::parse(text).unwrap().root_element()).children {
        let Some((header, objects)) = transaction.children.split_first() else { continue };
        // An extract has hints between the objects.
        let objects: Vec<_> = objects.iter().filter(|each| !each.name.ends_with("Key")).collect();
        let action = match (header.get("action"), header.get("processingOptions")) {
            (Some("DELETE"), _) => Action::Delete,
            (_, Some("REINSERT")) => Action::Reinsert,
            (Some("UPDATE" | "CHANGE"), _) => Action::Update,
            _ => Action::Add,
        };
        for (place, sent) in objects.iter().copied().enumerate() {
            let mut object = sent.clone();
            object
                .children
                .retain(|child| !["procedureMode", "updateSwitch", "historyOnlyFlag"].contains(&&*child.name));
            records.push(Record {
                origin: (file, records.len() + 1),
                action: match sent.get("updateSwitch").or(sent.get("procedureMode")) {
                    Some("I" | "INSERT") => Action::Add,
                    Some("U" | "UPDATE") => Action::Update,
                    Some(_) => Action::DeleteObject,
                    None => action,
                },
                batch_key: header.get("batchKey").map(str::to_owned),
                transaction_id: header.find("transactionId").map(|id| id.text.clone()),
                place,
                objects: objects.len(),
                is_history_only: sent.get("historyOnlyFlag") == Some("Y"),
                object,
            });
        }
    }
    records
}

impl Element {
    fn of(node: roxmltree::Node) -> Self {
        Self {
            name: node.tag_name().name().into(),
            text: node.text().unwrap_or_default().trim().into(),
            is_nil: node.attributes().any(|attribute| attribute.name() == "nil"),
            children: node.children().filter(|child| child.is_element()).map(Self::of).collect(),
        }
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    fn find(&self, name: &str) -> Option<&Self> {
        self.child(name).or_else(|| self.children.iter().find_map(|child| child.find(name)))
    }

    /// The value of a field, if it has one.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.child(name).map(|child| child.text.as_str()).filter(|text| !text.is_empty())
    }

    pub fn items(&self, list: &str) -> &[Self] {
        self.child(list).map_or(&[], |list| &list.children)
    }

    /// What is stored of a record that replaces, or is new.
    pub fn without_nil(&self) -> Self {
        let children = self.children.iter().filter(|child| !child.is_nil).map(Self::without_nil).collect();
        Self { children, ..self.clone() }
    }

    /// Each value with its path, which is what XML and JSON have in common.
    pub fn values(&self) -> Vec<String> {
        let own = (!self.text.is_empty()).then(|| format!("={}", self.text));
        let inner = self.children.iter().flat_map(Self::values);
        own.into_iter().chain(inner).map(|rest| format!("/{}{rest}", self.name)).collect()
    }

    pub fn merge(&mut self, update: &Self) {
        for sent in &update.children {
            match self.children.iter().position(|child| child.name == sent.name) {
                Some(index) if sent.is_nil => _ = self.children.remove(index),
                Some(index) => self.children[index].take(sent),
                None if sent.is_nil => {}
                None => self.children.push(sent.without_nil()),
            }
        }
    }

    fn take(&mut self, sent: &Self) {
        let item_key: fn(&Self) -> Option<&str> = match sent.name.as_str() {
            _ if sent.text.is_empty() && sent.children.is_empty() => return,
            "xrefIdentifiers" => |item| item.get("xIdType"),
            "entityXrefs" => |item| item.get("xrefAccountIdType"),
            "groups" => |item| Some(&item.text),
            "terms" => return self.merge(sent),
            _ => return *self = sent.clone(),
        };
        for item in &sent.children {
            match self.children.iter_mut().find(|stored| item_key(stored) == item_key(item)) {
                Some(stored) => *stored = item.clone(),
                None => self.children.push(item.clone()),
            }
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let children: Vec<_> = self.children.iter().map(Self::to_string).collect();
        write!(formatter, "{}({}{})", self.name, if self.is_nil { "nil" } else { &self.text }, children.join(" "))
    }
}
