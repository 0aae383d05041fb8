//! Random input files. Their keys come from a few values, which move on slowly, so that they collide and yet new ones appear.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::load::File;
use crate::support::{EML, primary_id, transaction};

const NIL: &str = "xsi:nil='true'";

pub struct Dice {
    random: StdRng,
    /// The lowest number in an id.
    pub era: usize,
}

type Kind = fn(&mut Dice) -> String;

const KINDS: [Kind; 14] = [
    Dice::user,
    Dice::entity,
    Dice::security,
    Dice::security,
    Dice::code,
    Dice::price,
    Dice::batch,
    Dice::batch,
    Dice::single_row,
    Dice::single_row,
    Dice::position_of_any_kind,
    Dice::trade,
    Dice::trade,
    Dice::trade_without_id,
];

fn field(name: &str, value: impl std::fmt::Display) -> String {
    format!("<{name}>{value}</{name}>")
}

fn xref(kind: &str, id: &str) -> String {
    field("xId", field("xId", id) + &field("xIdType", kind))
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), era: 0 }
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.random.random_range(0..limit)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn maybe(&mut self, one_in: usize, text: impl FnOnce(&mut Self) -> String) -> String {
        if self.one_in(one_in) { text(self) } else { String::new() }
    }

    /// Half of all loads have only one kind of record.
    pub fn files(&mut self) -> Vec<File> {
        let only = self.one_in(2).then(|| self.pick(&KINDS));
        let file = |dice: &mut Self| {
            let transactions = (0..1 + dice.below(6)).map(|_| only.unwrap_or_else(|| dice.pick(&KINDS))(dice) + "\n");
            File { text: document(&transactions.collect::<String>()), is_damaged: dice.one_in(20) }
        };
        (0..self.pick(&[1, 1, 2, 3])).map(|_| file(self)).collect()
    }

    /// Most of the securities and entities that other records now name, so that failed loads can be repaired.
    pub fn referents(&mut self) -> Vec<File> {
        let securities: String = (self.era..self.era + 3).map(|number| self.security_numbered(number, "")).collect();
        let entities: String =
            (self.era / 2..self.era / 2 + 2).map(|number| self.entity_numbered(number, "")).collect();
        vec![File {
            text: document(&(securities + &entities).replace("Transaction><ref", "Transaction>\n<ref")),
            is_damaged: false,
        }]
    }

    fn security_number(&mut self) -> usize {
        self.era + self.pick(&[0, 0, 0, 1, 1, 1, 2, 2, 3])
    }

    fn entity_number(&mut self) -> usize {
        self.era / 2 + self.pick(&[0, 0, 0, 0, 0, 1, 1, 1, 2])
    }

    /// An id that mostly goes with this number, and sometimes with the next.
    fn id_near(&mut self, prefix: &str, number: usize) -> String {
        format!("{prefix}{}", number + usize::from(self.one_in(8)))
    }

    fn header(&mut self) -> &'static str {
        let (add, update) = ("<action>ADD</action>", "<action>UPDATE</action>");
        let (reinsert, delete) = ("<processingOptions>REINSERT</processingOptions>", "<action>DELETE</action>");
        self.pick(&["", "", add, add, update, "<action>CHANGE</action>", reinsert, reinsert, delete, delete])
    }

    fn switch(&mut self, header: &str) -> String {
        let switches = [("procedureMode", "INSERT"), ("procedureMode", "UPDATE"), ("updateSwitch", "I")];
        let (name, value) = self.pick(&[&switches[..], &[("updateSwitch", "U"), ("updateSwitch", "D")]].concat());
        let applies = self.one_in(4) && !header.contains("REINSERT") && !header.contains("DELETE");
        if applies { field(name, value) } else { String::new() }
    }

    fn value(&mut self, name: &str) -> String {
        match self.below(12) {
            0 => format!("<{name}/>"),
            1 => format!("<{name} {NIL}/>"),
            2..5 => String::new(),
            _ => field(name, self.pick(&["1", "2", "2.0"])),
        }
    }

    /// Untyped fields, a group and a list.
    fn details(&mut self) -> String {
        let terms = self.maybe(5, |dice| field("terms", dice.value("rate") + &dice.value("basis")));
        let lists = ["<notes><note>a</note></notes>", "<notes><note>b</note><note>c</note></notes>", "<notes/>"];
        let cleared = [format!("<notes {NIL}/>"), format!("<terms {NIL}/>")];
        let more = self.maybe(5, |dice| dice.pick(&lists).into());
        let is_plain = terms.is_empty() && more.is_empty();
        let cleared = self.maybe(8, |dice| if is_plain { cleared[dice.below(2)].clone() } else { String::new() });
        self.maybe(3, |dice| dice.value("remark")) + &terms + &more + &cleared
    }

    /// A typed field, which is sometimes bad.
    fn number(&mut self, name: &str, header: &str) -> String {
        match self.below(40) {
            0 => field(name, self.pick(&["N/A", "1,200"])),
            1 if !header.contains("DELETE") => field(&(name[..1].to_uppercase() + &name[1..]), 1),
            _ => self.value(name),
        }
    }

    /// A row switch and a typed field. A field that is misspelt would also fail a deletion.
    fn switch_and_number(&mut self, name: &str, header: &str) -> String {
        let switch = self.switch(header);
        self.number(name, if switch.contains(">D<") { "DELETE" } else { header }) + &switch
    }

    fn day(&mut self) -> (String, &'static str) {
        (
            format!("2026-03-{:02}", 1 + (self.era / 2 + usize::from(self.one_in(5))) % 28),
            self.pick(&["A", "A", "A", "B"]),
        )
    }

    fn source_and_date(&mut self) -> String {
        let dates = ["2026-01-01", "2026-01-02", "2026-01-03", "2026-01-03", "2998-01-01", "2999-01-01"];
        let dated = self.maybe(2, |dice| dated(dice.pick(&dates), dice.pick(&["A", "B"])));
        dated + &self.maybe(15, |_| field("historyOnlyFlag", "Y"))
    }

    fn user(&mut self) -> String {
        let (header, id) = (self.header(), field("userId", format!("U{}", self.below(2))));
        let groups = match self.below(5) {
            0 => format!("<groups {NIL}/>"),
            1 => String::new(),
            _ => field("groups", field("group", self.pick(&["G1", "G2", "G3"]))),
        };
        transaction(header, "user", &(id + &groups + &self.details()))
    }

    fn entity(&mut self) -> String {
        let (number, header) = (self.entity_number().saturating_sub(self.below(2)), self.header());
        self.entity_numbered(number, header)
    }

    fn entity_numbered(&mut self, number: usize, header: &str) -> String {
        let xrefs = match self.below(10) {
            0 => format!("<entityXrefs {NIL}/>"),
            1 => String::new(),
            _ => field("entityXrefs", field("entityXref", self.account(number))),
        };
        let fields = field("entityId", format!("F{number}")) + &xrefs + &self.source_and_date() + &self.details();
        transaction(header, "genericEntity", &fields)
    }

    fn account(&mut self, number: usize) -> String {
        field("xrefAccountId", self.id_near("ACC", number)) + &field("xrefAccountIdType", "BANK")
    }

    fn security(&mut self) -> String {
        let (number, header) = (self.security_number(), self.header());
        self.security_numbered(number, header)
    }

    fn security_numbered(&mut self, number: usize, header: &str) -> String {
        let mut fields = primary_id(&format!("S{number}"));
        for (name, prefix) in [("isin", "US"), ("ticker", "TK")] {
            fields += &match self.below(12) {
                0 => format!("<{name} {NIL}/>"),
                1 => field(name, "N/A"),
                2 | 3 => String::new(),
                _ => field(name, self.id_near(prefix, number)),
            };
        }
        fields += &self.maybe(2, |dice| {
            let kind = dice.pick(&["HOUSE", "HOUSE", "DESK"]);
            field("xrefIdentifiers", xref(kind, &dice.id_near(kind, number)))
        });
        fields += &(self.source_and_date() + &self.switch_and_number("couponRate", header) + &self.details());
        transaction(header, "genericSMF", &fields)
    }

    fn security_ids(&mut self) -> String {
        let number = self.security_number();
        let (isin, ticker) = (field("isin", self.id_near("US", number)), field("ticker", self.id_near("TK", number)));
        let primary = primary_id(&format!("S{number}"));
        match self.below(24) {
            0 => isin,
            1 => isin.replace("US", "us"),
            2 => field("isin", "N/A") + &ticker,
            3 => isin + &ticker,
            4 => isin + &ticker + &field("battingOrder", self.pick(&["isin,ticker", "ticker,isin"])),
            5 => field("xrefIdentifiers", xref("HOUSE", &format!("HOUSE{number}"))),
            6 => primary + &isin,
            _ => primary,
        }
    }

    fn entity_ids(&mut self, number: usize) -> String {
        let id = field("entityId", format!("F{number}"));
        match self.below(12) {
            0 | 1 => self.account(number),
            2 => id + &self.account(number),
            _ => id,
        }
    }

    fn code(&mut self) -> String {
        let (header, category) = (self.header(), field("codeCategoryName", "C"));
        let fields = match self.below(3) {
            0 => field("remark", self.below(2)),
            number => field("codeValue", number) + &self.details(),
        };
        transaction(header, "codeValue", &(category + &fields))
    }

    fn price(&mut self) -> String {
        let (header, (day, source)) = (self.header(), self.day());
        let values = self.switch_and_number("price", header) + &self.details();
        let is_bad = self.one_in(30) && !header.contains("DELETE") && !values.contains(">D<");
        let day = if is_bad { "05/04/2026" } else { &day };
        transaction(header, "issuePrice", &(self.security_ids() + &dated(day, source) + &values))
    }

    fn position_feed(&mut self) -> &'static str {
        self.pick(&["warehousePosition", "warehousePosition", "warehousePosition", "warehouseOpenLot"])
    }

    /// What follows the entity and the day in a position or a lot.
    fn holding(&mut self, feed: &str) -> String {
        let side = self.maybe(5, |dice| field("longShortIndicator", dice.pick(&["L", "S"])));
        let lot = self.maybe(2, |dice| field("lotId", dice.below(2)));
        self.security_ids() + &side + if feed == "warehouseOpenLot" { &lot } else { "" }
    }

    /// Some rows of a batch, or a deletion from it. Other rows of the same batch may follow anywhere in the load.
    fn batch(&mut self) -> String {
        let (feed, number, (day, source)) = (self.position_feed(), self.entity_number(), self.day());
        let key_with = |first: &str| format!("{first}^{}^{source}", day.replace('-', ""));
        let own_key = self.one_in(4).then(|| format!("OWN{}", self.era / 2));
        let usual_key = own_key.clone().unwrap_or(key_with(&format!("F{number}")));
        if self.one_in(5) {
            let header = field("action", "DELETE") + &field("batchKey", usual_key);
            return transaction(&header, feed, &self.maybe(2, Self::security_ids));
        }
        let entity = self.entity_ids(number);
        let key = if entity.contains("entityId") { usual_key } else { own_key.unwrap_or(key_with("ANY")) };
        let row = |dice: &mut Self| {
            let fields = entity.clone() + &dated(&day, source) + &dice.holding(feed) + &dice.number("quantity", "");
            transaction(&field("batchKey", &key), feed, &fields)
        };
        (0..1 + self.below(3)).map(|_| row(self)).collect::<Vec<_>>().join("\n")
    }

    fn single_row(&mut self) -> String {
        let (feed, number, (day, source), header) =
            (self.position_feed(), self.entity_number(), self.day(), self.header());
        let fields = self.entity_ids(number) + &dated(&day, source) + &self.holding(feed);
        transaction(header, feed, &(fields + &self.switch_and_number("quantity", header) + &self.details()))
    }

    fn position_of_any_kind(&mut self) -> String {
        if self.one_in(2) { self.batch() } else { self.single_row() }
    }

    fn trade(&mut self) -> String {
        let (header, id) = (self.header(), self.era + self.below(3));
        let number = if self.one_in(5) { self.entity_number() } else { self.era / 2 };
        let object = |dice: &mut Self| {
            let names = dice.entity_ids(number) + &dice.security_ids();
            let date = dice.maybe(30, |_| field("tradeDate", "05/04/2026"));
            (if dice.one_in(6) { String::new() } else { names })
                + &date
                + &dice.switch_and_number("quantity", header)
                + &dice.details()
        };
        let objects: Vec<_> = (0..self.pick(&[1, 1, 2, 3])).map(|_| field("desk", "D") + &object(self)).collect();
        let header = header.to_owned() + &field("identifier", field("transactionId", format!("T{id}")));
        transaction(&header, "warehouseTrade", &objects.join("</warehouseTrade><warehouseTrade>"))
    }

    fn trade_without_id(&mut self) -> String {
        let header = self.pick(&[
            "",
            "",
            "",
            "",
            "",
            "<action>DELETE</action>",
            "<action>DELETE</action>",
            "<action>UPDATE</action>",
        ]);
        let security = primary_id(&format!("S{}", self.era + self.pick(&[0, 0, 3])));
        transaction(header, "warehouseTrade", &(field("entityId", format!("F{}", self.era / 2)) + &security))
    }
}

fn dated(day: &str, source: &str) -> String {
    field("effectiveDate", day) + &field("sourceName", source)
}

fn document(transactions: &str) -> String {
    format!("<EagleML xmlns='{EML}' xmlns:xsi='http://www.w3.org/2001/XMLSchema-instance'>\n{transactions}</EagleML>")
}
