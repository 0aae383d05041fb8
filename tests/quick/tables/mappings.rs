use super::*;

#[test]
fn a_mapping_fills_nested_fields_cross_references_codes_and_values_from_the_name() {
    let reader = Reader::new(
        r#"object = "warehousePosition"
        batch = true
        file_name = "{sourceName}_{effectiveDate}*"
        [columns]
        Account = { entity_xref = "BANK" }
        House = { xref = "HOUSE" }
        FIGI = { xref = "FIGI" }
        City = "custody/city"
        Side = [{ field = "longShortIndicator", codes = { B = "L", S = "S", "" = "L" } }, "custody/side"]
        Yield = { field = "yield", type = "number" }
        Absent = { field = "absent", optional = true }
        [constants]
        "custody/bank" = "A & B""#,
    );
    let file = "Account,House,FIGI,City,Side,Yield\nA-1,H1,G1,Zürich,b,\"4,5\"\nA-2,,G2,,,\n";
    let rows = reader.objects("in/CUST_20260302_v2.csv", file.as_bytes()).unwrap();
    let account = |id| {
        format!(
            "<entityXrefs><entityXref><xrefAccountId>{id}</xrefAccountId><xrefAccountIdType>BANK</xrefAccountIdType></entityXref></entityXrefs>"
        )
    };
    let xref = |id, kind| format!("<xId><xId>{id}</xId><xIdType>{kind}</xIdType></xId>");
    let from_name = "<sourceName>CUST</sourceName><effectiveDate>2026-03-02</effectiveDate></warehousePosition>";
    let expected = [
        format!(
            "<warehousePosition>{}<xrefIdentifiers>{}{}</xrefIdentifiers><custody><city>Zürich</city><side>b</side>\
             <bank>A &amp; B</bank></custody><longShortIndicator>L</longShortIndicator><yield>4.5</yield>{from_name}",
            account("A-1"),
            xref("H1", "HOUSE"),
            xref("G1", "FIGI")
        ),
        format!(
            "<warehousePosition>{}<xrefIdentifiers>{}</xrefIdentifiers><custody><bank>A &amp; B</bank></custody>\
             <longShortIndicator>L</longShortIndicator>{from_name}",
            account("A-2"),
            xref("G2", "FIGI")
        ),
    ];
    assert_eq!(rows.iter().map(|row| row.body.clone()).collect::<Vec<_>>(), expected);
    assert_eq!(rows[1].batch_key.as_deref(), Some("A-2^20260302^CUST"));
    assert!(reader.objects("other.csv", file.as_bytes()).unwrap_err().contains("does not fit the mapping's file_name"));
    assert!(reader.objects("CUST_02-03-2026.csv", file.as_bytes()).unwrap_err().contains("set date_format"));
}

#[test]
fn a_trailer_must_be_there_and_agree_with_the_rows() {
    let reader = Reader::new(&format!("{HOLDINGS}[trailer]\nlabel = 'Total'\ncount_cell = 2\ntotal_of = 'Quantity'"));
    let rows = "Fund,CUSIP,As of,Quantity,Note\nF1,S1,2026-03-02,0.1,\nF1,S2,2026-03-02,\"1,000.2\",\n";
    let file = format!("{rows}TOTAL,2,,\"1,000.30\"\nPrinted on Monday\n");
    assert_eq!(reader.values(&file), "F1|S1|2026-03-02|0.1\nF1|S2|2026-03-02|1000.2");
    reader.says(rows, "refused: it has no trailer that begins with \"Total\"");
    reader.says(file.replace("TOTAL,2", "TOTAL,3"), "refused: its trailer counts \"3\" rows, but it has 2");
    reader.says(file.replace(".30", ".31"), "but Quantity adds up to 1000.3");
    reader.says(file + "F1,S3,2026-03-02,0,\n", "the row on line 6 follows the trailer on line 4");
}
