//! What the XML reader refuses, and what it reads as it was meant.

use crate::support::*;

fn with_field(field: &str) -> String {
    data(&transaction("", "genericEntity", &format!("<entityId>E</entityId>{field}")))
}

#[test]
fn a_document_that_is_not_well_formed_loads_nothing() {
    let gateway = Gateway::start();
    let cases = [
        ("", r#"<n a="1 < 2"/>"#, "< in an attribute"),
        ("", r#"<n a="1"b='2'/>"#, "space must stand between attributes"),
        ("", "<n>x]]>y</n>", "outside a CDATA section"),
        ("", "<!-- x -- y -->", "--"),
        ("", "<!-- x --->", "--"),
        ("", "<?xml version='1.0'?>", "only at the beginning"),
        ("", "<?XML version='1.0'?>", "in lower case"),
        ("", "<?1st?>", "is not a name"),
        ("<!-- first --><?xml version='1.0' encoding='ISO-8859-1'?>", "", "only at the beginning"),
        ("<?xml encoding='UTF-8'?>", "", "must have the form"),
        ("<?xml version='1.0'encoding='UTF-8'?>", "", "must have the form"),
        ("<?xml version='1.0' standalone='YES'?>", "", "must have the form"),
        ("<![CDATA[ ]]>", "", "outside any element"),
    ];
    for (before, inside, cause) in cases {
        gateway.load_archive((before.to_owned() + &with_field(inside)).as_bytes()).expect("FAILED").says(201, cause);
    }
    gateway.send(staged_load("DATA", "a.xml", &[("Data", "AAAA]]>")])).fault(400, "outside a CDATA section");
    assert_eq!(gateway.home.keys("genericEntity"), "");

    let near_misses =
        with_field(r#"<n a='"' b="]]>">]]&gt; ]] > <![CDATA[]]]]><![CDATA[>]]></n><!-- - --><?xml-note?>"#);
    let declaration = "\n<?xml version = '1.1' encoding=\"utf-8\" standalone='no' ?>";
    gateway.load_archive(format!("{declaration}{near_misses}").as_bytes()).expect("SUCCESS");
}

#[test]
fn text_that_is_labelled_ascii_is_read_as_utf_8_or_refused() {
    let gateway = Gateway::start();
    let declared = format!("<?xml version='1.0' encoding='US-ASCII'?>{}", with_field("<a>Société €</a>"));
    gateway.load_archive(declared.as_bytes()).expect("SUCCESS");
    let call = gateway.soap(with_field("<b>Grün</b>")).header("Content-Type", "text/xml; charset=us-ascii");
    Answer::of(call.header("SOAPAction", "RunTaskRequestSync")).expect("SUCCESS");
    assert_has(&gateway.home.records("genericEntity"), "<a>Société €</a><b>Grün</b>");
    let latin_1: Vec<u8> = declared.replace('€', "").chars().map(|each| each as u8).collect();
    gateway.load_archive(&latin_1).expect("FAILED").says(201, "name its encoding");
}
