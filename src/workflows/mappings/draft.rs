//! Writes a first mapping from a table's header. A column that it cannot place becomes a comment.

use std::collections::HashSet;

use crate::formats::tables::{Mappings, ObjectType, Sample};

/// What partners call a field, in lower case and without spaces. A field's own name needs no entry.
const USUAL_NAMES: [(&str, &[&str]); 15] = [
    (
        "entityId",
        &["fund", "fundid", "fundcode", "account", "accountid", "accountnumber", "portfolio", "portfolioid", "entity"],
    ),
    ("entityName", &["fundname", "accountname", "portfolioname"]),
    ("effectiveDate", &["asof", "asofdate", "date", "positiondate", "pricedate", "valuationdate", "businessdate"]),
    ("sourceName", &["source"]),
    ("isin", &["isincode"]),
    ("ticker", &["symbol"]),
    ("issueName", &["security", "securityname", "securitydescription"]),
    ("sharesParQuantity", &["quantity", "qty", "shares", "units", "nominal", "holding", "sharespar"]),
    ("price", &["marketprice", "unitprice"]),
    ("closingPrice", &["close"]),
    ("assetCurrency", &["currency", "ccy"]),
    ("transactionId", &["tradeid", "tradereference"]),
    ("settlementDate", &["settledate"]),
    ("buySellIndicator", &["buysell"]),
    ("maturityDate", &["maturity"]),
];

/// The first of these objects whose fields the file has is taken for its type.
const OBJECT_BY_FIELDS: [(&str, &[&str]); 7] = [
    ("warehouseTrade", &["transactionId"]),
    ("warehouseTrade", &["tradeDate"]),
    ("warehousePosition", &["sharesParQuantity"]),
    ("issuePrice", &["price"]),
    ("issuePrice", &["closingPrice"]),
    ("genericSMF", &["issueName"]),
    ("genericEntity", &["entityName"]),
];

pub struct Draft<'a> {
    pub name: &'a str,
    pub file_name: &'a str,
    pub sample: &'a Sample,
}

impl Draft<'_> {
    /// `object` is guessed from the columns if it is not given. Returns `None` if they do not show it.
    pub fn write(&self, object: Option<&ObjectType>, known: &Mappings) -> Option<String> {
        let mut taken = HashSet::new();
        let fields: Vec<Option<&str>> = (self.sample.columns.iter())
            .map(|(column, _)| field_for(column, known).filter(|field| taken.insert(*field)))
            .collect();
        let guessed = OBJECT_BY_FIELDS.iter().find(|(_, needed)| needed.iter().all(|field| taken.contains(field)));
        let object = object.or_else(|| Some(&**known.object(guessed?.0)?))?;
        let has = |field: &str| taken.contains(field);

        let mut lines =
            vec![format!("files = {}", quoted(&self.files())), format!("object = {}", quoted(&object.name))];
        if !object.batch_fields.is_empty() {
            let is_keyed = object.batch_fields.iter().all(|field| has(field) || field == "sourceName");
            let note = "the file replaces each fund's day; without this, its rows are merged";
            lines.push(format!("{}batch = true  # {note}", if is_keyed { "" } else { "# " }));
        }
        lines.extend(self.sample.sheet.iter().map(|sheet| format!("sheet = {}", quoted(sheet))));
        lines.push(r#"# date_format = "%d/%m/%Y"  # needed only if the file's dates are ambiguous"#.into());
        lines.push(r#"# decimal = "."  # needed only if its numbers are"#.into());

        lines.push("\n[columns]".into());
        for ((column, value), field) in self.sample.columns.iter().zip(fields) {
            let example = if value.is_empty() {
                String::new()
            } else {
                format!("  # {:.40}", value.replace(char::is_control, " "))
            };
            let (start, field) = field.map_or_else(|| ("# ", camel_case(column)), |field| ("", field.into()));
            lines.push(format!("{start}{} = {}{example}", quoted(column), quoted(&field)));
        }
        if object.fields.iter().any(|field| field == "sourceName") && !has("sourceName") {
            lines.push(format!("\n[constants]\nsourceName = {}", quoted(&self.name.to_uppercase())));
        }
        Some(lines.join("\n") + "\n")
    }

    /// The name of the file up to its first digit, since the rest is likely to be a date.
    fn files(&self) -> String {
        let stem = self.file_name.split('.').next().unwrap_or_default();
        match stem.find(|each: char| each.is_ascii_digit()) {
            Some(0) => format!("*{}.*", stem.trim_start_matches(|each: char| !each.is_alphabetic())),
            digit => format!("{}*", &stem[..digit.unwrap_or(stem.len())]),
        }
    }
}

fn field_for<'a>(column: &str, known: &'a Mappings) -> Option<&'a str> {
    let plain = column.replace(|each: char| !each.is_alphanumeric(), "").to_lowercase();
    let usual =
        USUAL_NAMES.iter().find(|(field, names)| names.contains(&&*plain) || field.eq_ignore_ascii_case(&plain));
    let mut fields = known.objects.iter().flat_map(|object| &object.fields).map(String::as_str);
    usual.map(|(field, _)| *field).or_else(|| fields.find(|field| field.eq_ignore_ascii_case(&plain)))
}

/// Turns `Accrued interest` into `accruedInterest`.
fn camel_case(column: &str) -> String {
    let mut name = String::new();
    for word in column.split(|each: char| !each.is_alphanumeric()).map(str::to_lowercase) {
        let mut letters = word.chars();
        if !name.is_empty() {
            name.extend(letters.next().into_iter().flat_map(char::to_uppercase));
        }
        name.extend(letters);
    }
    name
}

/// JSON's string is also one of TOML, and stays on one line.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
