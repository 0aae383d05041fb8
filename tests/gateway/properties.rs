//! Seeded property tests of our own parsers.

use std::io::{BufReader, Cursor, Write};

use eaglegate::archive::{Completeness, completeness};
use eaglegate::eagleml::{Base64Decoder, value};
use eaglegate::limits::Limits;
use eaglegate::records::{Feed, merge};
use eaglegate::soap::{Envelope, Request};
use eaglegate::xml::{self, Reader};
use proptest::prelude::*;

use crate::support::trees::{content, meaning, seeded};
use crate::support::*;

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
        prop_assert_eq!(merge(&stored, &stored, &Feed::default()), stored);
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
    fn a_date_is_read_only_as_what_it_says(text in "[0-9é]{2,4}[-/]?[01][0-9][-/]?[0-3]?[0-9](T10:00|Z|-05:00|1)?") {
        if let Some(date) = value::date(&text) {
            prop_assert!(text.starts_with(&date.to_string()) || text.starts_with(&date.format("%Y%m%d").to_string()));
        }
    }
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
        eaglegate::archive::gzip(&bytes[..length], flate2::Compression::new(4), &mut compressed).unwrap();
        std::io::copy(&mut flate2::read::GzDecoder::new(compressed.as_slice()), &mut inflated).unwrap();
        assert!(inflated == bytes[..length], "{length}");
    }
}
