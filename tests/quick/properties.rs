//! Seeded property tests of our own parsers.

use std::io::{BufReader, Cursor, Write};

use chrono::NaiveDate;
use eaglegate::formats::archive::{Completeness, completeness};
use eaglegate::formats::eagleml::{Base64Decoder, data, value};
use eaglegate::formats::limits::Limits;
use eaglegate::formats::soap::{Envelope, Request};
use eaglegate::formats::xml::{self, Reader};
use eaglegate::records::{Feed, merge};
use proptest::prelude::*;

use crate::messages::*;
use crate::trees::{content, meaning, seeded};

fn document(content: &str) -> String {
    format!("<record xmlns='{EML}' xmlns:x='urn:x'>{content}</record>")
}

fn canonical(document: &str, read_size: usize) -> Result<String, xml::Error> {
    let mut reader = Reader::new(BufReader::with_capacity(read_size, document.as_bytes()), None, &Limits::default());
    let root = reader.root()?;
    let text = reader.take(&root)?.as_str().to_owned();
    reader.finish().map(|()| text)
}

fn meaning_of(canonical: &str) -> String {
    let wrapped = format!("<EagleML xmlns='{EML}'>{canonical}</EagleML>");
    meaning(roxmltree::Document::parse(&wrapped).unwrap().root_element().first_element_child().unwrap())
}

/// What an update sends for a field.
#[derive(Clone, Copy, Debug)]
enum Sent {
    Nothing,
    Empty,
    Value,
    Nil,
}

const SENT: [Sent; 4] = [Sent::Nothing, Sent::Empty, Sent::Value, Sent::Nil];

/// Texts to put after a date, each with whether the date is still valid.
const AFTER_A_DATE: [(&str, bool); 10] = [
    ("", true),
    ("T10:00", true),
    (" 23:59:59.5", true),
    ("T23:30:00-05:00", true),
    ("Z", true),
    ("-05:00", true),
    ("1", false),
    ("T25:00", false),
    (",2026-03-03", false),
    (" noon", false),
];

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn canonical_text_means_what_was_sent(content in content(), read_size in 1..200_usize) {
        let document = document(&content);
        let text = canonical(&document, read_size).unwrap();
        prop_assert_eq!(meaning_of(&text), meaning(roxmltree::Document::parse(&document).unwrap().root_element()));
        prop_assert_eq!(canonical(&text, 64).unwrap(), text);
    }

    #[test]
    fn the_scan_of_a_load_finds_each_object(objects in content(), others in content(), read_size in 1..200_usize) {
        let transactions = format!("<oneTransaction>{objects}</oneTransaction><a>{others}</a><twoTransaction>{objects}</twoTransaction>");
        let document = document(&transactions);
        let parsed = roxmltree::Document::parse(&document).unwrap();
        let parents = parsed.root_element().children().filter(|node| node.tag_name().name() != "a");
        let expected = parents.flat_map(|parent| parent.children().filter(|node| node.is_element()));

        let mut reader = Reader::new(BufReader::with_capacity(read_size, document.as_bytes()), None, &Limits::default());
        let mut found = Vec::new();
        data::for_each_object_name(&mut reader, |name| {
            found.push(name.split(' ').next().unwrap().trim_start_matches("x:").to_owned());
            Ok(())
        })
        .unwrap();
        prop_assert_eq!(found, expected.map(|node| node.tag_name().name()).collect::<Vec<_>>());
    }

    #[test]
    fn a_damaged_document_is_refused_or_comes_out_well_formed(
        content in content(),
        place in any::<prop::sample::Index>(),
        damage in "[<>&;/'\" =:!?\\x00a1×\\-\\]]{0,2}",
    ) {
        let mut document = document(&content);
        let place = document.floor_char_boundary(place.index(document.len()));
        document.replace_range(place..document.ceil_char_boundary(place + 1), &damage);
        if let Ok(text) = canonical(&document, 64) {
            meaning_of(&text);
        }
    }

    #[test]
    fn every_beginning_of_a_file_ends_early(content in content(), cut in any::<prop::sample::Index>(), format in 0..4) {
        let text = format!("<?xml version='1.0'?>\n{}", document(&content));
        let whole = match format {
            0 => text.into_bytes(),
            1 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            2 => gzip(&text),
            _ => zip(&[("a.xml", &text)]),
        };
        let judge = |bytes: &[u8]| completeness(Cursor::new(bytes), &Limits::default()).unwrap();
        prop_assert_eq!(judge(&whole), Completeness::Complete);
        prop_assert_eq!(judge(&whole[..cut.index(whole.len())]), Completeness::EndsEarly);
    }

    #[test]
    fn merging_an_update_again_changes_nothing(stored in content(), update in content()) {
        let [stored, update] = [stored, update].map(|content| canonical(&document(&content), 64).unwrap());
        let merged = merge(&stored, &update, &Feed::default());
        meaning_of(&merged);
        prop_assert_eq!(&merge(&merged, &update, &Feed::default()), &merged);
        prop_assert_eq!(&merge(&stored, &stored, &Feed::default()), &stored);
        prop_assert_eq!(merge(&stored, &canonical(&document(""), 64).unwrap(), &Feed::default()), stored);
    }

    #[test]
    fn data_comes_out_as_it_went_in(
        bytes in prop::collection::vec(any::<u8>(), 0..300),
        gaps in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(vec!["\r\n", "\t", "&#13;", "&#xA;", "<!--c-->", "<![CDATA[]]>", "<?p?>"])), 0..6),
        read_size in 1..100_usize,
    ) {
        let mut text = base64(&bytes);
        let mut gaps: Vec<_> = gaps.into_iter().map(|(place, gap)| (place.index(text.len() + 1), gap)).collect();
        gaps.sort();
        gaps.into_iter().rev().for_each(|(place, gap)| text.insert_str(place, gap));
        let message = envelope(&rtr("ID", &[("Data", &text), ("After", "x")]));
        let mut reader = Reader::new(BufReader::with_capacity(read_size, message.as_bytes()), None, &Limits::default());
        let mut bulk = Vec::new();
        let request = Request::read(&mut reader, &mut Envelope::default(), &mut (), &mut bulk).unwrap();
        prop_assert_eq!((bulk, request.message.parameters.len()), (bytes, 2));
    }

    #[test]
    fn base64_decodes_across_writes(length in 0..200_000_usize, write_size in 1_000..90_000_usize) {
        let bytes: Vec<u8> = (0..length / 50).map(|index| index as u8).collect::<Vec<_>>().repeat(50);
        let mut decoded = Vec::new();
        let mut decoder = Base64Decoder::new(&mut decoded);
        base64(&bytes).as_bytes().chunks(write_size).for_each(|chunk| decoder.write_all(chunk).unwrap());
        prop_assert_eq!(decoder.finish().unwrap().unwrap(), bytes.len() as u64);
        prop_assert!(decoded == bytes);
    }

    #[test]
    fn a_merge_takes_values_and_nils_and_keeps_the_rest(
        fields in prop::collection::vec((prop::option::of(0..3_u8), prop::sample::select(SENT.to_vec())), 1..8),
        is_in_a_group: bool,
    ) {
        let (mut stored, mut update, mut kept, mut gained) = (String::new(), String::new(), String::new(), String::new());
        for (index, (old, sent)) in fields.into_iter().enumerate() {
            let field = |value: &str| format!("<f{index}>{value}</f{index}>");
            let old = old.map(|value| field(&value.to_string()));
            let new = match sent {
                Sent::Nothing => String::new(),
                Sent::Empty => field(""),
                Sent::Value => field("new"),
                Sent::Nil => format!("<f{index} xmlns:i='{}' i:nil='true'/>", xml::XSI),
            };
            match (&old, sent) {
                (_, Sent::Nil) => {}
                (Some(old), Sent::Nothing | Sent::Empty) => kept += old,
                (Some(_), Sent::Value) => kept += &new,
                (None, _) => gained += &new,
            }
            stored.extend(old);
            update += &new;
        }
        let [stored, update, expected] = [stored, update, kept + &gained].map(|fields| {
            let content = if is_in_a_group { format!("<terms><id>1</id>{fields}</terms>") } else { fields };
            canonical(&document(&format!("<id>1</id>{content}")), 64).unwrap()
        });
        prop_assert_eq!(merge(&stored, &update, &Feed::default()), expected);
    }

    #[test]
    fn a_date_is_read_as_what_it_says_or_not_at_all(
        (year, month, day) in (1900..2100_i32, 0..14_u32, 0..33_u32),
        separator in prop::sample::select(vec!["", "", "-", "-", "/", "é"]),
        (rest, may_follow) in prop::sample::select(AFTER_A_DATE.to_vec()),
    ) {
        let text = format!("{year}{separator}{month:02}{separator}{day:02}{rest}");
        let is_readable = may_follow && matches!(separator, "" | "-");
        prop_assert_eq!(value::date(&text), NaiveDate::from_ymd_opt(year, month, day).filter(|_| is_readable), "{}", text);
    }

    #[test]
    fn a_number_is_read_whole_or_not_at_all(
        cents in -100_000_000..100_000_000_i32,
        stray in prop::sample::select(vec![",", " ", "%", "$", "_", ".", "x", "é"]),
        place in any::<prop::sample::Index>(),
    ) {
        let mut text = format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100);
        for spelling in [&text, &format!("{cents}E-2")] {
            prop_assert_eq!(value::number(spelling), Some(f64::from(cents) / 100.0));
        }
        text.insert_str(place.index(text.len() + 1), stray);
        prop_assert_eq!(value::number(&text), None, "{}", text);
    }
}

#[test]
fn known_dates_are_read_and_impossible_ones_are_not() {
    let leap_day = NaiveDate::from_ymd_opt(2024, 2, 29).unwrap();
    assert_eq!(["2024-02-29", "20240229", "2024-02-29T23:30:00-05:00"].map(value::date), [Some(leap_day); 3]);
    assert_eq!(["2026-02-29", "2024-2-29", "2024-0229", "29.02.2024", ""].map(value::date), [None; 5]);
}

#[test]
fn the_scan_of_a_load_is_not_misled_by_what_looks_like_an_end_tag() {
    for object in
        ["<a><!-- </a><b> --></a>", "<a><![CDATA[</a><b>]]></a>", "<a><?p </a><b>?></a>", "<a><ab/></a >", "<a/>"]
    {
        let document = format!("<a><oneTransaction>{object}<c/></oneTransaction></a>");
        let (mut reader, mut found) = (Reader::new(document.as_bytes(), None, &Limits::default()), String::new());
        data::for_each_object_name(&mut reader, |name| {
            found += name;
            Ok(())
        })
        .unwrap();
        assert_eq!(found, "ac", "{object}");
    }
}

#[test]
fn words_are_not_numbers() {
    assert_eq!(["", "-", ".", "N/A", "NaN", "inf", "-Infinity", "1e999", "0x10"].map(value::number), [None; 9]);
}

#[test]
fn a_merge_knows_an_attribute_by_its_namespace() {
    let record = |attributes: &str| canonical(&format!("<record {attributes}><a/></record>"), 64).unwrap();
    let [first, same, other] =
        ["xmlns:p='urn:a' p:k='1'", "xmlns:q='urn:a' q:k='2'", "xmlns:p='urn:b' p:k='3'"].map(record);
    let values = |merged: &str| {
        let document = roxmltree::Document::parse(merged).unwrap();
        ["urn:a", "urn:b"].map(|name| document.root_element().attribute((name, "k")).unwrap_or_default().to_owned())
    };
    assert_eq!(values(&merge(&first, &same, &Feed::default())), ["2", ""]);
    let in_turns = |stored: &str| merge(&merge(stored, &other, &Feed::default()), &first, &Feed::default());
    let twice = in_turns(&in_turns(&first));
    assert_eq!(values(&twice), ["1", "3"]);
    assert_eq!(in_turns(&twice).len(), twice.len());
}

#[test]
fn parallel_gzip_is_one_member_at_every_length() {
    let mut bytes = vec![b'a'; 9 << 20];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes[1 << 20..5 << 20]);
    for length in [0, 1, 2 << 20, (2 << 20) + 1, 4 << 20, 9 << 20] {
        let (mut compressed, mut inflated) = (Vec::new(), Vec::new());
        eaglegate::formats::archive::gzip(&bytes[..length], flate2::Compression::new(4), &mut compressed).unwrap();
        std::io::copy(&mut flate2::read::GzDecoder::new(compressed.as_slice()), &mut inflated).unwrap();
        assert!(inflated == bytes[..length], "{length}");
    }
}
