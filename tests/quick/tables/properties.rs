use chrono::NaiveDate;
use eaglegate::formats::export::{Exported, Format};
use eaglegate::formats::xml::escape_text;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::trees::seeded;

const TRADES: &str = "object = 'accountingTrade'\noptional_columns = true\n\
                      [columns]\nDay = 'tradeDate'\nPrice = 'price'\nText = 'note'\nMore = 'more'\n";

thread_local! {
    static MAPPED: Reader = Reader::new(TRADES);
    static UNMAPPED: Reader = Reader::new("");
}

fn text() -> impl Strategy<Value = String> {
    let pieces =
        vec!["a", "é😀", " ", ",", ";", "\"", "'", "=", "-1", "\n", "\r\n", "\t", "<&>", "[\"", "{\"", "|", "~"];
    prop::collection::vec(select(pieces), 1..5).prop_map(|pieces| pieces.concat())
}

fn grouped(whole: u64, mark: &str) -> String {
    if whole < 1_000 {
        whole.to_string()
    } else {
        format!("{}{mark}{:03}", grouped(whole / 1_000, mark), whole % 1_000)
    }
}

/// The value is read as it was meant or, if nothing settles it, refused. `witness` is a value that settles it.
fn check_meaning(column: &str, written: &str, meant: &str, witness: &str) -> Result<(), TestCaseError> {
    let alone = MAPPED.with(|reader| reader.values(format!("{column};More\n{written};\n")));
    prop_assert!(alone == meant || alone.starts_with("refused") && alone.contains("in the mapping"), "{}", alone);
    let settled = MAPPED.with(|reader| reader.values(format!("{column};More\n{written};\n{witness};\n")));
    prop_assert_eq!(settled.lines().next(), Some(meant));
    Ok(())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_number_is_read_as_it_was_meant_or_refused(
        whole in prop_oneof![0..2_000_u64, 0..10_u64.pow(12)],
        fraction in "[0-9]{0,4}",
        (mark, group) in select(vec![(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u{a0}")]),
        (before, after, sign) in select(vec![("", "", ""), ("+", "", ""), ("-", "", "-"), ("(", ")", "-"), ("", "- €", "-")]),
    ) {
        let with_mark = |mark| if fraction.is_empty() { String::new() } else { format!("{mark}{fraction}") };
        let written = format!("{before}{}{}{after}", grouped(whole, group), with_mark(mark));
        check_meaning("Price", &written, &format!("{sign}{whole}{}", with_mark(".")), &format!("2{mark}5"))?;
    }

    #[test]
    fn a_date_is_read_as_it_was_meant_or_refused(
        days in 0..40_000_u64,
        format in select(vec!["%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%m-%d-%Y", "%Y%m%d", "%Y/%m/%d", "%d-%b-%Y", "%B %-d, %Y"]),
    ) {
        let date = NaiveDate::from_ymd_opt(1970, 1, 1).unwrap() + chrono::Days::new(days);
        let witness = NaiveDate::from_ymd_opt(2026, 3, 25).unwrap().format(format).to_string();
        check_meaning("Day", &date.format(format).to_string(), &date.to_string(), &witness)?;
    }

    #[test]
    fn each_row_keeps_its_text_and_knows_its_line(
        rows in prop::collection::vec((text(), 0..3_usize), 1..6),
        separator in select(vec![",", ";", "\t", "|"]),
        line_end in select(vec!["\n", "\r\n"]),
    ) {
        let (mut file, mut expected) = (format!("More{separator}Text"), Vec::new());
        for (text, empty_lines) in &rows {
            file += &line_end.repeat(1 + empty_lines);
            expected.push((file.matches('\n').count() as u64 + 1, text.trim().to_owned()));
            file += &format!("x{separator}\"{}\"", text.replace('"', "\"\""));
        }
        let read = MAPPED.with(|reader| reader.objects("file", file.as_bytes())).unwrap();
        let note = |row: &Read| Element::new(&row.body).child("note").map(Element::text).unwrap_or_default().into_owned();
        prop_assert_eq!(read.iter().map(|row| (row.line, note(row))).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn an_extract_is_read_as_the_records_that_were_written(records in prop::collection::vec([text(), text(), text()], 1..4)) {
        let body = |texts: &[String; 3]| {
            let [a, b, c] = texts.each_ref().map(|text| {
                let mut escaped = String::new();
                escape_text(text, &mut escaped);
                escaped
            });
            format!("<user><items><item>{a}</item><item>{b}</item></items><b unit=\"=1\">{b}</b><c>{c}</c></user>")
        };
        let bodies: Vec<String> = records.iter().map(body).collect();
        for format in [Format::Csv, Format::Json] {
            let mut file = Vec::new();
            let mut exporter = format.begin("reference", &mut file).unwrap();
            for body in &bodies {
                exporter.record(&Exported { body: body.into(), ..Exported::default() }, &mut file).unwrap();
            }
            exporter.finish(&[], &mut file).unwrap();
            let read = UNMAPPED.with(|reader| reader.objects("file", &file)).unwrap();
            prop_assert_eq!(&read.into_iter().map(|row| row.problem.unwrap_or(row.body)).collect::<Vec<_>>(), &bodies);
        }
    }

    #[test]
    fn a_star_file_gives_what_its_csv_gives_and_is_refused_if_cut_inside_a_record(
        rows in prop::collection::vec(["[a-z][a-z ~]{0,4}", "([a-z]{1,3})?"], 1..5),
        cut in any::<prop::sample::Index>(),
    ) {
        let star: String = rows.iter().map(|[id, name]| format!("55:ADDENTITY:1163:{id}:77:{name}:~\n")).collect();
        let csv: String = rows.iter().map(|[id, name]| format!("ADDENTITY,{id},{name}\n")).collect();
        let read = |file: &str| UNMAPPED.with(|reader| reader.values(file));
        prop_assert_eq!(read(&star), read(&format!("F55,F1163,F77\n{csv}")));
        let part = &star[..1 + cut.index(star.len())];
        prop_assert_eq!(read(part).starts_with("refused"), !part.trim_end().ends_with(":~"));
    }
}
