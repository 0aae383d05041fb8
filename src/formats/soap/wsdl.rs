//! The WSDL that the gateway serves.

use crate::formats::xml;

const WSDL: &str = include_str!("../../../schemas/EagleMLWebService20.wsdl");
const SCHEMAS: [&str; 2] = [include_str!("../../../schemas/eagleml.xsd"), include_str!("../../../schemas/service.xsd")];

/// Returns the WSDL as one document with its schemas inside, so that a saved copy works on its own.
pub fn wsdl(address: &str) -> String {
    let mut location = String::new();
    xml::escape_attribute(address, &mut location);
    let (before, rest) = WSDL.split_once("<wsdl:types>").unwrap_or_default();
    let (_, after) = rest.split_once("</wsdl:types>").unwrap_or_default();
    let schemas = SCHEMAS.map(|schema| schema.trim_start_matches(xml::DECLARATION)).concat();
    let schemas = schemas.replace(" schemaLocation=\"eagleml.xsd\"", "");
    let after = after.replace("http://127.0.0.1:20421/EagleMLWebService20", &location);
    format!("{before}<wsdl:types>\n{schemas}</wsdl:types>{after}")
}
