use std::io::{Cursor, Write};

use super::*;

const VALUES: &str = "F1|S1|2026-03-02|1200.5|Société\nF1|S2|2026-03-02|0.3\nF2|S1|2026-03-02|-12.125|S&P <500>";

/// The workbook of LibreOffice, with one of its parts changed.
fn with_part(name: &str, change: impl Fn(String) -> String) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (part, text) in crate::messages::unzip(&fixture("libreoffice.xlsx")) {
        writer.start_file(&part, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(if part == name { change(text) } else { text }.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn what_openpyxl_and_libreoffice_wrote_gives_the_same_records() {
    // A workbook's own numbers and dates need no notation, so these keys do not touch them.
    for keys in ["", "decimal = ','\ndate_format = '%Y-%d-%m'\n"] {
        let reader = Reader::new(&format!("{keys}{HOLDINGS}"));
        for name in ["openpyxl.xlsx", "libreoffice.xlsx", "libreoffice.xls"] {
            assert_eq!(reader.values(fixture(name)), VALUES, "{name}");
            let lines = reader.objects(name, &fixture(name)).unwrap().into_iter().map(|row| row.line);
            assert_eq!(lines.collect::<Vec<_>>(), [4, 6, 7]);
        }
    }
    let as_shown = VALUES.replace("1200.5", "1200.500").replace("0.3", "0.300");
    assert_eq!(Reader::new(HOLDINGS).values(fixture("libreoffice.csv")), as_shown);
}

#[test]
fn a_sheet_or_a_value_that_is_in_doubt_is_not_guessed() {
    let reader = Reader::new(HOLDINGS);
    reader.says(fixture("two-sheets.xlsx"), "the sheets Holdings and Last month both have the columns; set sheet");
    reader.says(
        fixture("formula.xlsx"),
        "line 6: Quantity \"#UNCALCULATED!\" stands for a formula without a saved result",
    );
    reader.says(fixture("libreoffice.ods"), "save it as xlsx");
    Reader::new(&format!("sheet = 'last MONTH'\n{HOLDINGS}")).says(fixture("two-sheets.xlsx"), "F1|S1|2026-03-02|7|");
    Reader::new(&format!("sheet = 'May'\n{HOLDINGS}")).says(fixture("openpyxl.xlsx"), "Its sheets are Cover, Holdings");
}

#[test]
fn a_workbook_that_inflates_past_the_limit_or_is_damaged_is_refused() {
    let mut reader = Reader::new(HOLDINGS);
    reader.limits.workbook_size = 1 << 20;
    let padded = |size: usize| move |text: String| text + &" ".repeat(size);
    assert_eq!(reader.values(with_part("xl/worksheets/sheet2.xml", padded(500_000))), VALUES);
    reader.says(with_part("xl/worksheets/sheet2.xml", padded(2_000_000)), "max_workbook_size");
    reader.says(with_part("xl/sharedStrings.xml", padded(500_000)), "max_workbook_size");
    reader.says(with_part("xl/worksheets/sheet2.xml", |text| text.replace("r=\"E7\"", "r=\"A1\"")), "out of order");
    reader
        .says(with_part("xl/worksheets/sheet2.xml", |text| text[..text.find("<row r=\"7").unwrap()].into()), "damaged");
    for name in ["libreoffice.xlsx", "libreoffice.xls"] {
        reader.says(&fixture(name)[..3_000], "refused");
    }
    // Whichever byte is damaged, an xlsx is refused or read right. An xls has no checksums, but must not cause a panic.
    for (name, index) in ["libreoffice.xlsx", "libreoffice.xls"]
        .into_iter()
        .flat_map(|name| (4..6_000).step_by(37).map(move |index| (name, index)))
    {
        let mut damaged = fixture(name);
        damaged[index] ^= 0x55;
        let values = reader.values(damaged);
        assert!(name.ends_with("xls") || values == VALUES || values.starts_with("refused"), "{index}: {values}");
    }
}
