use super::*;

const CLEAN: &str = "Fund,CUSIP,As of,Quantity,Note\nF1,S1,2026-03-25,1200.50,Société\nF2,S2,2026-03-04,-12.50,\n";
const VALUES: &str = "F1|S1|2026-03-25|1200.50|Société\nF2|S2|2026-03-04|-12.50";

fn column(reader: &Reader, name: &str, cells: &[&str]) -> String {
    let rows = cells.iter().map(|cell| format!("\"{cell}\";x\n"));
    reader.values(format!("{name};Other\n{}", rows.collect::<String>())).replace('\n', " ")
}

fn one_column(keys: &str) -> Reader {
    let columns = "Day = 'tradeDate'\nPrice = 'price'\nId = 'cusip'\nText = 'note'";
    Reader::new(&format!("object = 'accountingTrade'\noptional_columns = true\n{keys}\n[columns]\n{columns}"))
}

#[test]
fn a_file_as_people_save_it_gives_the_records_of_a_clean_one() {
    let utf_16 = [0xfeff].into_iter().chain(CLEAN.replace(',', "\t").encode_utf16().collect::<Vec<_>>());
    let files: [Vec<u8>; 12] = [
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.trim_end().replace(',', " | ").into(),
        utf_16.flat_map(u16::to_le_bytes).collect(),
        encoding_rs::WINDOWS_1252.encode(CLEAN).0.into(),
        format!("sep=,\nFund,\"of March; all\"\n\n,,,,\n{}\n\n", CLEAN.replace("\nF2", "\n\n,,,,\nF2")).into(),
        CLEAN.replace("\nF2", "\nFund,CUSIP,As of,Quantity,Note\nF2").into(),
        CLEAN.replace("é\n", "é,\n").replace("50,\n", "50,,\n").into(),
        "note;QUANTITY;as  OF ;Extra;cusip;fund\nSociété;1.200,50;25.03.2026;x;S1;F1\n;12,50-;04.03.2026;x;S2;F2\n".into(),
        "Fund,CUSIP,As of,Quantity,Note\nF1,S1,3/25/2026 0:00,\"$1,200.50\",Société\nF2,S2,3/4/2026 12:00:00 AM,($12.50),\n".into(),
        "Fund,CUSIP,As of,Quantity,Note\nF1,S1,\"March 25, 2026\",1'200.50,Société\nF2,S2,46085,−12.50,\n".into(),
    ];
    let reader = Reader::new(HOLDINGS);
    for file in files {
        assert_eq!(reader.values(&file), VALUES, "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn what_is_ambiguous_is_refused_with_the_key_that_settles_it() {
    let reader = one_column("");
    for (name, cells, key) in [
        ("Day", &["03/04/2026", "05/05/2026"][..], "date_format"),
        ("Day", &["03/04/2026", "25/04/2026", "04/25/2026"], "date_format"),
        ("Price", &["1,200", "5"], "decimal"),
        ("Price", &["1.200"], "decimal"),
        ("Price", &["1,200", "1,5", "1.5"], "decimal"),
    ] {
        let refusal = column(&reader, name, cells);
        assert!(refusal.starts_with("refused: on line 2") && refusal.contains(&format!("set {key} =")), "{refusal}");
    }
    assert_eq!(column(&reader, "Day", &["03/04/2026", "25/04/2026"]), "2026-04-03 2026-04-25");
    assert_eq!(column(&reader, "Price", &["1,200", "0,125"]), "1.200 0.125");
    assert_eq!(column(&reader, "Price", &["1,200", "12,34,567"]), "1200 1234567");
    assert_eq!(reader.values("Price,Other\n99.125,x\n"), "99.125");
    assert_eq!(column(&one_column("decimal = ','"), "Price", &["1.200", "1,200"]), "1200 1.200");
    let day_first = one_column("date_format = '%d/%m/%y'");
    assert_eq!(column(&day_first, "Day", &["03/04/26", "03.04.2026", "2026-04-03"]), ["2026-04-03"; 3].join(" "));

    // What settles a value may come long after it.
    let late = [&["1,200", "7"].repeat(2_000)[..], &["2.5"]].concat();
    assert!(column(&reader, "Price", &late).starts_with("1200 7 1200"));
    let late = [&["03/03/2026"; 3_000][..], &["03/04/2026", "25/04/2026"]].concat();
    assert!(column(&reader, "Day", &late).ends_with("2026-04-03 2026-04-25"));
}

#[test]
fn a_bad_value_fails_its_row_alone() {
    let reader = one_column("");
    for (name, good, bad, cause) in [
        ("Price", "1.5", "12,5", "not a number with a decimal point"),
        ("Price", "1.5", "1,20,0", "not a number"),
        ("Price", "1.5", "--5", "not a number"),
        ("Price", "1.5", "5%", "not a number"),
        ("Day", "2026-03-02T10:00:00+01:00", "2026-02-30", "not a date"),
        ("Day", "2026-03-02", "02-Mar-26", "date_format"),
        ("Day", "2026-03-02", "02032026", "date_format"),
        ("Id", "12345E108", "1.23E+08", "a spreadsheet has rounded"),
        ("Id", "037833100", "37833100", "leading zeros"),
        ("Text", "=1+1", "#REF!", "a spreadsheet's error"),
        ("Text", "a", "a\u{7}", "control character"),
    ] {
        let values = column(&reader, name, &[good, bad, good]);
        let is_alone = values.starts_with(&format!("{good} line 3: {name}")) && values.ends_with(good);
        assert!(is_alone && values.contains(cause), "{values}");
    }
}

#[test]
fn a_broken_structure_is_never_read_as_other_values() {
    let mut reader = Reader::new(HOLDINGS);
    reader.says(CLEAN.replace("-12.50", "1,200"), "line 3: It has 6 cells, but the header has 5");
    reader.says(&CLEAN[..CLEAN.len() - 4], "line 3: It has 4 cells");
    reader.says(CLEAN.replace("Société", "\"Société"), "refused: a quote in the row on line 2 is never closed");
    reader.says(
        CLEAN.replace("Quantity", "Qty"),
        r#"no column "Quantity". Its columns are "Fund", "CUSIP", "As of", "Qty""#,
    );
    reader.says(CLEAN.replace("Note\n", "Note,fund\n"), "two columns named \"Fund\"");
    reader.says(b"\x7fELF\x02\0\0\0", "neither EagleML nor a table");
    reader.limits.record_size = 1_000;
    assert_eq!(reader.values(CLEAN.to_owned() + &"F3,S3,2026-03-04,1,\n".repeat(20_000)).lines().count(), 20_002);
    reader.says(format!("{CLEAN}F3,\"{}", "x".repeat(500_000)), "max_record_size");
}
