//! What one edit does to one row.

use std::borrow::Cow;

use bytesize::ByteSize;

use super::copy::Address;
use super::source_dates::SourceDates;
use super::{RowState, Writer};
use crate::formats::eagleml::Changes;
use crate::formats::xml::Element;
use crate::records::fields::Fields;
use crate::records::row::{self, Columns, Row, Stamp, Version};
use crate::records::versions::{Moved, Replaced};
use crate::records::{Action, Feed, Record, Run, ids, merge, types};

pub(in crate::records) struct Edit<'a> {
    pub run: &'a Run,
    pub feed: &'a Feed,
    pub key: &'a str,
    pub seq: i32,
    pub change: Change<'a>,
}

#[derive(Clone, Copy)]
pub(in crate::records) enum Change<'a> {
    /// Inserts, merges or replaces, as the record's action says.
    Put(&'a Record),
    Remove,
    /// For an undo: restores this version, or removes the row if it had no live version.
    Restore(Option<&'a Version<'a>>),
    /// Stores a record under its new key, and merges it with a record that already has that key.
    MoveIn {
        row: &'a Row,
        from: &'a Moved,
    },
}

pub(in crate::records) enum Effect {
    Added,
    Changed,
    Unchanged,
    Removed,
    Older,
    Refused(String),
}

impl Effect {
    pub fn count(&self, changes: &mut Changes) {
        match self {
            Self::Added => changes.added += 1,
            Self::Changed => changes.changed += 1,
            Self::Unchanged => changes.unchanged += 1,
            Self::Removed => changes.removed += 1,
            Self::Older => changes.older += 1,
            Self::Refused(_) => {}
        }
    }
}

impl<'a> Edit<'a> {
    pub fn address(&self) -> Address<'a> {
        (&self.feed.name, self.key, self.seq)
    }
}

impl Writer {
    pub(super) fn apply<'a>(&self, edit: &Edit<'a>, state: &mut RowState<'a>, now: Stamp) -> Effect {
        let (feed, current) = (edit.feed, state.version.as_ref().filter(|version| version.live().is_some()));
        let tombstone = || current.map(|current| Cow::Owned(current.row.tombstone(feed, edit.key)));
        let as_it_is = || state.version.as_ref().map(|version| Cow::Owned(version.row.with_identifiers(feed)));
        let (mut alias, mut restores) = (state.version.as_ref().and_then(|version| version.alias), None);
        let next = match edit.change {
            Change::Put(record) => match self.put(record, current, now) {
                Ok(row) => Some(row),
                Err(effect) => return effect,
            },
            Change::Remove => tombstone(),
            Change::Restore(earlier) => {
                restores = Some(earlier.map_or(0, Version::origin));
                earlier
                    .and_then(Version::live)
                    .map(|row| Cow::Owned(row.with_identifiers(feed)))
                    .or_else(tombstone)
                    .or_else(as_it_is)
            }
            Change::MoveIn { row, from } => {
                alias = alias.or(from.version.alias);
                state.moved.push(Replaced::Moved(Cow::Borrowed(from)));
                Some(self.move_in(feed, row, from, state.version.as_ref()))
            }
        };
        let Some(row) = next else { return Effect::Unchanged };
        let effect = match current {
            None if row.deleted => Effect::Unchanged,
            None => Effect::Added,
            Some(_) if row.deleted => Effect::Removed,
            Some(current) if !current.row.has_content_of(&row) => Effect::Changed,
            Some(_) => Effect::Unchanged,
        };
        match &mut state.version {
            // A row that has only moved within its batch gets no new version.
            Some(version) if matches!((&effect, edit.change), (Effect::Unchanged, Change::Put(_))) => {
                if version.row.place != row.place {
                    (version.row, state.must_write) = (row, true);
                }
            }
            _ => {
                let before = state.version.replace(Version { row, changed_at: now, restores, alias });
                state.before_task.get_or_insert(before);
            }
        }
        effect
    }

    fn put<'a>(&self, record: &'a Record, current: Option<&Version<'_>>, now: Stamp) -> Result<Cow<'a, Row>, Effect> {
        let (feed, sent) = (&*record.feed, &record.row);
        let mut dates = current.filter(|_| feed.is_referred_to()).map(|current| SourceDates::of(current, self.zone));
        if let Some(dates) = &mut dates {
            if record.action != Action::Replace && (record.is_history_only || dates.has_later_than(&sent.columns)) {
                return Err(Effect::Older);
            }
            dates.update(&sent.columns, now, self.zone);
        }
        let mut row = match current.filter(|_| record.action != Action::Replace) {
            Some(current) => merged(feed, &current.row, sent, record.with_nils.as_deref()),
            None => Cow::Borrowed(sent),
        };
        if let Some(dates) = dates.and_then(|dates| dates.json_unless_implied(&row.columns, now, self.zone)) {
            row.to_mut().source_dates = Some(dates);
        }
        if row.body.len() as u64 > self.record_size {
            return Err(Effect::Refused(self.too_large("Merged into the stored record, it")));
        }
        if !row.is_unchecked {
            types::check_required(feed, &row.body).map_err(Effect::Refused)?;
        }
        Ok(row)
    }

    pub(in crate::records) fn too_large(&self, subject: &str) -> String {
        format!("{subject} is larger than {} (setting max_record_size).", ByteSize(self.record_size))
    }

    /// Merges records that get the same key, in the order in which they were stored. A deleted record is ignored.
    fn move_in<'a>(&self, feed: &Feed, row: &'a Row, from: &Moved, existing: Option<&Version<'_>>) -> Cow<'a, Row> {
        let Some(existing) = existing.filter(|existing| existing.live().is_some()) else { return Cow::Borrowed(row) };
        let is_newer = existing.changed_at > from.version.changed_at && Some(existing.changed_at) < self.first_stamp;
        let (older, newer) = if is_newer { (row, &*existing.row) } else { (&*existing.row, row) };
        let both = Some(merged(feed, older, newer, None)).filter(|both| both.body.len() as u64 <= self.record_size);
        let row = match both {
            _ if row.deleted => &existing.row,
            Some(ref both) => both,
            None => newer,
        };
        Cow::Owned(Row { is_unchecked: older.is_unchecked || newer.is_unchecked, ..row.with_identifiers(feed) })
    }
}

fn merged<'a>(feed: &Feed, stored: &Row, sent: &'a Row, with_nils: Option<&str>) -> Cow<'a, Row> {
    let (old, new) = (&stored.columns, &sent.columns);
    let differs = |old: &Option<String>, new: &Option<String>| old.is_some() && new.is_some() && old != new;
    let (other_security, other_entity) =
        (differs(&old.security, &new.security), differs(&old.entity_id, &new.entity_id));
    let mut base = Cow::Borrowed(stored.body.as_str());
    // If the record now refers to another security or entity, drop its old ids, which would contradict the new ones.
    if other_security || other_entity {
        let is_outdated = |name: &str| {
            other_security && ids::names_a_security(name) || other_entity && ids::ENTITY_FIELDS.contains(&name)
        };
        let mut kept = String::new();
        Element::new(&stored.body)
            .rewrite(&mut kept, |field, out| out.extend((!is_outdated(field.name())).then(|| field.as_str())));
        base = kept.into();
    }
    let body = if stored.body == sent.body && with_nils.is_none() {
        None
    } else {
        Some(merge(&base, with_nils.unwrap_or(&sent.body), feed))
    };
    let Some(body) = body.filter(|body| *body != sent.body) else {
        return if stored.place == sent.place {
            Cow::Borrowed(sent)
        } else {
            Cow::Owned(Row { place: stored.place, ..sent.clone() })
        };
    };
    let fields = Fields::of(&body);
    let still_names_security =
        new.security.is_some() || with_nils.is_none() || !ids::SecurityIds::of(&fields).into_vec().is_empty();
    let own = Columns::of(feed, &fields);
    let still_names_entity =
        with_nils.is_none() || own.entity_id.is_some() || ids::named_entity_xref(&fields).is_some();
    let columns = Columns {
        entity_id: new.entity_id.clone().or_else(|| old.entity_id.clone().filter(|_| still_names_entity)),
        security: new.security.clone().or_else(|| old.security.clone().filter(|_| still_names_security)),
        ..own
    };
    let identifiers = row::identifiers(feed, &fields);
    let (is_unchecked, place, kind) = (stored.is_unchecked || sent.is_unchecked, stored.place, sent.kind.clone());
    Cow::Owned(Row { columns, body, deleted: false, is_unchecked, place, source_dates: None, kind, identifiers })
}
