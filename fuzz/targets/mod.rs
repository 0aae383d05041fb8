//! What must hold of each parser, whatever its input. A target panics where that does not.

mod configuration;
mod messages;
mod records;
mod tables;

use eaglegate::formats::xml::EML;

pub type Target = Box<dyn Fn(&[u8]) + Send + Sync>;

/// The name is that of a folder in `fuzz/seeds`.
pub fn named(name: &str) -> Target {
    match name {
        "messages" => Box::new(messages::check),
        "records" => records::target(),
        "tables" => tables::target(),
        "inc" => configuration::inc_target(),
        "profiles" => configuration::profiles_target(),
        _ => panic!("there is no fuzz target {name}"),
    }
}

/// By a parser that is not ours.
fn assert_well_formed(document: &str) {
    if let Err(error) = roxmltree::Document::parse(document) {
        panic!("not well-formed: {error}\n{document}");
    }
}

fn assert_well_formed_element(canonical: &str) {
    assert_well_formed(&format!("<EagleML xmlns='{EML}'>{canonical}</EagleML>"));
}
