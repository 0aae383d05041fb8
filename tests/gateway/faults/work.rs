//! The kinds of task that clients send. A task's content follows from its id.

use std::fmt;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A load whose input is kept in the database.
    Small,
    /// A load whose input is kept in the home.
    Large,
    /// A load whose input is in staging before its request.
    Staged,
    /// A load whose input follows its request.
    Late,
    /// A load in the watched folder.
    Dropped,
    /// A load on the SFTP server.
    Polled,
    Extract,
    Distribution,
}

impl Kind {
    pub const RARE: [Self; 7] =
        [Self::Large, Self::Staged, Self::Late, Self::Dropped, Self::Polled, Self::Extract, Self::Distribution];
}

#[derive(Clone, Copy)]
pub struct Work(pub Kind, pub usize);

/// Its correlation id.
impl fmt::Display for Work {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}-{}", self.0, self.1)
    }
}

impl Work {
    pub fn file_name(self) -> String {
        format!("{self}.xml")
    }

    /// How many it stores.
    pub fn records(self) -> usize {
        match self.0 {
            Kind::Extract | Kind::Distribution => 0,
            Kind::Large => 40,
            _ => 1,
        }
    }

    /// A load has trades without an id. If they were applied again, its TSR would warn that they were already stored.
    pub fn content(self) -> String {
        let trades = |count, padding: usize| {
            let fields = |amount| format!("<note>{self}</note><amount>{amount}</amount><text>{:padding$}</text>", "x");
            data(&(0..count).map(|amount| transaction("", "warehouseTrade", &fields(amount))).collect::<String>())
        };
        match self.0 {
            Kind::Large => trades(self.records(), 1_700),
            Kind::Distribution => trades(1 + self.1 % 50, 1_700),
            _ => trades(1, 1),
        }
    }

    pub fn request(self) -> String {
        let (id, name) = (self.to_string(), self.file_name());
        match self.0 {
            Kind::Staged | Kind::Late => staged_load(&id, &name, &[]),
            Kind::Extract => extract(&id, "ENTITYEXTRACT", &[]),
            Kind::Distribution => distribute(&id, &name, self.content().as_bytes(), named("partner")),
            _ => inline_load(&id, &name, self.content().as_bytes(), &[]),
        }
    }
}
