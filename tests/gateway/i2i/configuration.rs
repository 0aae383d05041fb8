//! The `.inc` files.

use eaglegate::workflows::i2i::inc::Reader;
use proptest::prelude::*;

use super::*;

fn read(text: &str) -> Result<Vec<(String, String)>, String> {
    let rules = Reader::new("nowhere".as_ref(), &|word| word.eq_ignore_ascii_case("ours")).text("a.inc", text);
    Ok(rules
        .map_err(|problem| format!("{problem:#}"))?
        .assignments
        .into_iter()
        .map(|each| (each.name, each.value))
        .collect())
}

#[test]
fn what_is_missing_unknown_or_unreadable_is_named_with_its_file() {
    let hub = environment("HUB").start();
    let (home, push) = (&hub.home, |more: &[(&str, &str)]| hub.send(i2i("X", more)));
    let sid = [("SpokeSID", "S1")];
    push(&sid).refused(111, "Set W_I2I_IS_HUB in customer/i2i_config_hub.inc");
    home.be_hub(&(block("SID='S1' LINKID='1'", "") + &block("SID='S1' LINKID='2'", "")));
    push(&[("SpokeSID", "S9")]).refused(
        111,
        "SpokeSID S9 has no <SPOKE> block in eagle_ml-2-0_custom_cm/i2i_spokes_map.inc or customer/i2i_spokes_map.inc",
    );
    push(&[("LinkId", "9")]).refused(111, "LinkId 9 has no <SPOKE> block in");
    push(&sid).refused(111, "several links in customer/i2i_spokes_map.inc; give LinkId");
    push(&[("LinkId", "2")])
        .refused(111, "w_i2i_web_service_url is missing. Set it in customer/i2i_config_hub.inc, or in the block of S1");

    push(&[("ProfileName", "delta")]).refused(110, "delta.profile. The profiles are eagle_wrf_i2i_");

    let cases = [
        (code(&[("w_i2i_web_service_url", "http://127.0.0.1:1/")]), "w_i2i_web_service_pass is missing"),
        (code(&[("w_i2i_ftp_url", "files.example")]), "i2i_spokes_map.inc, line 3: w_i2i_ftp_url must be ftp://"),
        (code(&[("w_i2i_mixed_delivery", "perhaps")]), "line 3: w_i2i_mixed_delivery must be YES or NO"),
        (code(&[("w_i2i_spoke_entity_list", " ")]), "line 3: w_i2i_spoke_entity_list is empty"),
        (
            code(&[("w_i2i_spoke_entitylist", "F")]),
            "line 3: w_i2i_spoke_entitylist is unknown. Did you mean w_i2i_spoke_entity_list?",
        ),
        (
            "<CODE>\n:W_I2I_FTP_PASS: := Decrypt('hunter2');</CODE>".into(),
            "line 3: W_I2I_FTP_PASS stands in a statement",
        ),
        ("\n<INCLUDE FILE='none.inc'/>".into(), "line 3: cannot read customer/none.inc"),
        ("<INCLUDE FILE='i2i_spokes_map.inc'/>".into(), "includes itself"),
    ];
    for (content, problem) in cases {
        home.be_hub(&block("SID='S1'", &content));
        let (refusal, (is_sound, report)) = (push(&sid).refused(111, problem), home.run(&["check"]));
        assert!(!is_sound && !refusal.body.contains("hunter2") && !refusal.body.contains("?."));
        assert_has(&report, problem);
    }
}

#[test]
fn later_files_and_includes_win_and_the_staging_folder_is_taken_from_them() {
    let home = Home::new();
    home.rules(
        "w_config.inc",
        &(code(&[("w_staging_in_folder", "first")])
            + "<FOREACH X='1'><CODE>:theirs: := Now() || 'x';</CODE></FOREACH>"),
    );
    let includes =
        "<INCLUDE FILE='customer\\more.inc' RELATIVEPATHTYPE='RULESROOT'/><INCLUDE FILE='absent.inc' REQUIRED='NO'/>";
    home.rules("eagle_ml-2-0_custom_cm/w_config_custom.inc", &(code(&[("w_staging_in_folder", "second")]) + includes));
    let text = "<?xml version='1.0'?>\r\n<col tag='W_STAGING_IN_FOLDER' expression=\" 'cmw\\third' \"/>\r\n";
    let gateway = home
        .with(
            &format!("{RULES}/customer/more.inc"),
            [0xFEFF].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
        )
        .start();
    gateway.home.put("cmw/third/a.xml", RECORDS);
    gateway.run(staged_load("L", "a.xml", &[])).expect("SUCCESS");
}

#[test]
fn a_setting_is_never_read_out_of_what_may_not_run() {
    let cases = [
        ("<IF X='1'>\n<COL TAG='ours' EXPRESSION='1'/></IF>", "line 2: ours is set under a condition"),
        ("<CODE>if (a) then :b: := 1;\n:ours: := 'x'; endif;</CODE>", "line 2: ours is set under a condition"),
        ("<CODE>if (a) { b();\n\n:ours: := 'x'; }</CODE>", "line 3: ours is set under a condition"),
        ("<COL TAG='ours' EXPRESSION='1' CONDITION='no'/>", "line 1: ours stands in a statement"),
        ("<COL TAG='ours' EXPRESSION='YES'/>", "ours stands in a statement"),
        ("<CODE><!--\n\n-->:ours: := 'a' || 'b';</CODE>", "line 3: ours stands in a statement"),
        ("<CODE>:ours: := 'a'\n:other: := 'b';</CODE>", "line 1: ours stands in a statement"),
        ("<CODE>/* open\n:ours: := 'a';</CODE>", "ours stands in a statement"),
        ("<CODE>:ours: := \u{2018}a\u{2019};</CODE>", "ours stands in a statement"),
        ("\n<CODE>:ours: := 'a';", "line 2: <CODE> is never closed"),
        ("<SPOKE SID='A' LINK='1'/>", "SPOKE takes only SID and LINKID"),
    ];
    cases.into_iter().for_each(|(text, problem)| assert_has(&read(text).unwrap_err(), problem));
    assert_eq!(
        read("<CODE>if (a) then b(); endif; :ours: := 'p&w;' // :ours: := 'no';\n</CODE>"),
        Ok(vec![("ours".into(), "p&w;".into())])
    );
}

proptest! {
    #![proptest_config(trees::seeded(300))]

    #[test]
    fn a_literal_comes_back_from_each_form(
        value in "[ -~é]{0,12}|//|/\\*|;|then",
        form in 0..3_usize,
        space in "[ \t\r\n]{0,2}",
        noise in prop::sample::select(vec!["", "<!-- ours -->", "<CODE>/* :ours: := 1; */ x(';');</CODE>", "<RULE A='b'><C/></RULE>"]),
    ) {
        let literal = format!("'{}'", value.replace('\'', "''").replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;"));
        let statement = [
            format!("<COL TAG=\"ours\" EXPRESSION=\"{space}{literal}\"/>"),
            format!("<CODE>{space}:ours:{space}:={space}{literal}{space};</CODE>"),
            format!("<CODE>CreateVariable({space}'ours',{space}{literal}){space}</CODE>"),
        ];
        prop_assert_eq!(read(&format!("{noise}{space}{}{noise}", statement[form])), Ok(vec![("ours".into(), value)]));
    }

    #[test]
    fn any_text_is_read_or_refused_with_its_line(pieces in prop::collection::vec("</?(CODE|SPOKE|COL)( SID='a')?/?>|[<>&;':=\n{}é]|ours|<!--|-->", 0..12)) {
        prop_assert!(read(&pieces.concat()).err().is_none_or(|problem| problem.starts_with("a.inc, line ")));
    }
}

#[test]
fn the_places_of_a_link_can_be_probed_with_their_passwords() {
    let pair = Pair::start();
    let probe = |gateway: &Gateway, region: &str| {
        let home = eaglegate::platform::home::Home::at(Some(gateway.home.path(""))).unwrap();
        let profiles = eaglegate::app::Configuration::load(home, &[]).unwrap().definitions.profiles.clone();
        let [(_, sink)] = &eaglegate::workflows::i2i::links::sinks(&profiles, region)[..] else {
            panic!("the link has one place")
        };
        sink.endpoint.connect().and_then(|mut transport| transport.probe()).map_err(|fault| fault.to_string())
    };
    assert_eq!([probe(&pair.hub, "HUB"), probe(&pair.spoke, "S1")], [Ok(()), Ok(())]);
    pair.link(&code(&[("w_i2i_web_service_pass", "wrong")]), "");
    assert_has(&probe(&pair.hub, "HUB").unwrap_err(), "401");
}
