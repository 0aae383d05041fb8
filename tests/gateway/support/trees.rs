//! Generated XML, and an independent parser's view of it.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(20_421), failure_persistence: None, ..Config::default() }
}

/// Text as it stands in a document, spelt in all the ways that XML has.
fn text() -> impl Strategy<Value = String> {
    let pieces = [
        "007",
        "100.10",
        "-5",
        " ",
        "\n  ",
        "\r\n",
        "é😀",
        "&amp;",
        "&lt;",
        ">",
        "&#xE9;",
        "&#13;",
        "\"",
        "=1+1",
        ",",
        "\\",
        "<![CDATA[ <a>&]] ]]>",
        "<!-- c -->",
        "<?p i?>",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..4).prop_map(|pieces| pieces.concat())
}

/// The content of an element. It may use the prefix `x`.
pub fn content() -> impl Strategy<Value = String> {
    let names =
        [("a", ""), ("b", ""), ("items", ""), ("item", ""), ("x:a", ""), ("c", " xmlns='urn:c'"), ("d", EML_AGAIN)];
    let attributes = ["", "", " k='1'", " k=\"'&quot;&#10;\t>\" x:k=' é '", " xml:lang='fr'"];
    text().prop_recursive(4, 24, 4, move |inner| {
        let tag = (prop::sample::select(names.to_vec()), prop::sample::select(attributes.to_vec()));
        let beside = prop_oneof![4 => Just(String::new()), 3 => Just("\n ".to_owned()), 1 => text()];
        let child = (tag, inner, beside).prop_map(|(((name, declaration), attributes), content, beside)| match content
            .as_str()
        {
            "" => format!("<{name}{declaration}{attributes}/>{beside}"),
            _ => format!("<{name}{declaration}{attributes}>{content}</{name}>{beside}"),
        });
        prop::collection::vec(child, 1..4).prop_map(|children| children.concat())
    })
}

const EML_AGAIN: &str = " xmlns='http://www.eagleinvsys.com/2011/EagleML-2-0'";

/// Everything that an element means: names with namespaces, attributes, order, and text apart from indentation.
pub fn meaning(node: roxmltree::Node) -> String {
    let mut attributes: Vec<_> =
        node.attributes().map(|each| format!("{:?}{}={:?}", each.namespace(), each.name(), each.value())).collect();
    attributes.sort();
    let texts = || node.children().filter(|child| child.is_text()).filter_map(|child| child.text());
    let is_indented = node.children().any(|child| child.is_element())
        && texts().all(|text| text.trim_matches([' ', '\n', '\t']).is_empty());
    let content = node.children().map(|child| match child {
        _ if child.is_element() => meaning(child),
        _ if child.is_text() && !is_indented => child.text().unwrap().escape_debug().to_string(),
        _ => String::new(),
    });
    format!("[{:?} {attributes:?}|{}]", node.tag_name(), content.collect::<String>())
}
