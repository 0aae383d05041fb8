use super::*;

#[test]
fn eagles_csv_and_star_files_load_on_its_streams_and_a_home_adds_tags() {
    let gateway = Home::new().with("mappings/eagle.toml", "[columns]\nF70 = 'couponRate'").start();
    let send = |stream: &str, content: &str| {
        let stream = format!("eagle_default_in_{stream}");
        gateway.run(inline_load("E_{GUID}", "file.dat", content.as_bytes(), &[("StreamName", &stream)]))
    };
    let home = &gateway.home;

    send("csv_entity", "F1164,F55,F1163,F7233,F7234\n\"Growth, Inc\",ADDENTITY,F1,A-1,BANK\n").expect("SUCCESS");
    assert_has(
        &home.records("genericEntity"),
        "<entityId>F1</entityId><entityName>Growth, Inc</entityName><entityXrefs>",
    );
    let stars = "55:ADDSECMASTER:14:S1:1432:CUSIP:38:20310615:70:4.250:9999:kept:961::1233:H-1:1234:HOUSE:~\r\n\
                 14:S2:1432:CUSIP:1233::1234:HOUSE:~\r\n55:DROPSEC:14:S3:1432:CUSIP:~\r\n14:S4:1432:CUSIP:961:at 10:30:~\r\n";
    let status = send("star_smf", stars)
        .expect("FAILED")
        .says(203, "F55 \"DROPSEC\" is not among")
        .says(203, "cannot hold a colon");
    assert_eq!(status.all("eagleDetailId"), ["3", "4"]);
    assert_eq!(
        home.records("genericSMF"),
        format!(
            "<genericSMF>{}<maturityDate>2031-06-15</maturityDate><xrefIdentifiers><xId><xId>H-1</xId><xIdType>HOUSE</xIdType>\
             </xId></xrefIdentifiers><couponRate>4.250</couponRate><F55>ADDSECMASTER</F55><F9999>kept</F9999></genericSMF>\n\
             <genericSMF>{}</genericSMF>",
            primary_id("S1"),
            primary_id("S2")
        )
    );

    let trades = "F55,F25,F7233,F7234,F1233,F1234,F35,F40\nBUY,T1,A-1,BANK,H-1,HOUSE,20260302,5\nSHORTSELL,T2,A-1,BANK,H-1,HOUSE,20260302,5\n";
    send("csv_trades", trades).expect("SUCCESS");
    assert_has(&home.records("accountingTrade"), "<buySellIndicator>SHORTSELL</buySellIndicator>");
    send("star_cash", "55:CUSTODYFEE:25:C1:1163:F1:~55:COUPON:25:C2:1163:F1:~").expect("SUCCESS");
    send("csv_ratings", "f14,f1432,f1109,f1102,f1\nS1,CUSIP,20260302,SP,AA\n").expect("SUCCESS");
    assert_has(&home.records("rating"), "<F1>AA</F1>");
    send("csv_all", "F55,F1163,F25\nADDENTITY,F2,\nWITHDRAWAL,F2,C3\n").expect("SUCCESS");
    // Its tags show that a file is Eagle's, on any stream.
    load(&gateway, "ANY_STREAM", "file.dat", "55:CONTRIBUTION:25:C4:1163:F2:~\n").expect("SUCCESS");
    assert_eq!((home.keys("accountingTrade"), home.keys("accountingCash")), ("T1 T2".into(), "C1 C2 C3 C4".into()));

    send("star_cash", "55:COUPON:25:C5:1163:F1:~\n55:COUPON:25:C6:1163:F")
        .expect("FAILED")
        .says(201, "line 2 does not end with :~");
    send("csv_cash", "Fund,Amount\nF1,5\n").expect("FAILED").says(201, "no column of the mapping eagle_cash");
    assert_eq!(home.keys("accountingCash"), "C1 C2 C3 C4");
}
