use std::io::{Cursor, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use zip::write::SimpleFileOptions;

pub const EML: &str = "http://www.eagleinvsys.com/2011/EagleML-2-0";
pub const WSDL: &str = "http://www.eagleinvsys.com/2011/wsdl/EagleML-2-0";
pub const SOAP_11: &str = "http://schemas.xmlsoap.org/soap/envelope/";
pub const SOAP_12: &str = "http://www.w3.org/2003/05/soap-envelope";
pub const RECORDS: &str = include_str!("../../../examples/records.xml");

pub fn rtr(id: &str, parameters: &[(&str, &str)]) -> String {
    let parameter = |(name, value): &(&str, &str)| {
        format!("<taskParameter><name>{name}</name><value>{value}</value></taskParameter>")
    };
    format!(
        "<EagleML xmlns=\"{EML}\" eaglemlVersion=\"2-0\">\n<header></header>\n\
         <taskIdentifier><correlationId>{id}</correlationId></taskIdentifier>\n\
         <taskParameters>{}</taskParameters>\n</EagleML>",
        parameters.iter().map(parameter).collect::<String>()
    )
}

pub fn staged_load(id: &str, name: &str, more: &[(&str, &str)]) -> String {
    rtr(
        id,
        &[&[("ActionType", "EXECUTE"), ("WorkflowName", "eagle_wrf_generic_load"), ("WorkflowData", name)], more]
            .concat(),
    )
}

pub fn inline_load(id: &str, name: &str, content: &[u8], more: &[(&str, &str)]) -> String {
    staged_load(id, name, &[&[("Data", base64(content).as_str())], more].concat())
}

/// A load of one entity that is named after the task.
pub fn small_load(id: &str, more: &[(&str, &str)]) -> String {
    inline_load(id, "small.xml", data(&entity(id)).as_bytes(), more)
}

pub fn with_header(message: &str, header: &str) -> String {
    message.replacen("<header></header>", &format!("<header>{header}</header>"), 1)
}

pub fn envelope(message: &str) -> String {
    envelope_with(SOAP_11, "", message)
}

pub fn envelope_with(namespace: &str, headers: &str, message: &str) -> String {
    format!(
        "<s:Envelope xmlns:s=\"{namespace}\"><s:Header>{headers}</s:Header><s:Body>\
         <w:runTaskRequest xmlns:w=\"{WSDL}\">{message}</w:runTaskRequest></s:Body></s:Envelope>"
    )
}

pub fn security_header(children: &str) -> String {
    let namespace = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd";
    format!(
        "<e:Security xmlns:e=\"{namespace}\" s:mustUnderstand=\"1\"><e:UsernameToken>{children}</e:UsernameToken></e:Security>"
    )
}

pub fn data(transactions: &str) -> String {
    format!("<EagleML xmlns=\"{EML}\" eaglemlVersion=\"2-0\">{transactions}</EagleML>")
}

pub fn transaction(header: &str, object: &str, fields: &str) -> String {
    format!("<referenceTransaction><header>{header}</header><{object}>{fields}</{object}></referenceTransaction>")
}

pub fn entity(id: &str) -> String {
    transaction("", "genericEntity", &format!("<entityId>{id}</entityId>"))
}

pub fn primary_id(id: &str) -> String {
    format!("<primaryAssetId>{id}</primaryAssetId><primaryAssetType>CUSIP</primaryAssetType>")
}

pub fn security(id: &str, more: &str) -> String {
    transaction("", "genericSMF", &format!("{}{more}", primary_id(id)))
}

pub fn securities(count: usize) -> String {
    (0..count)
        .map(|index| security(&format!("S{index}"), &format!("<issueName>Issue {index:0400}</issueName>")))
        .collect()
}

pub const DAY: &str = "<effectiveDate>2026-03-02</effectiveDate><sourceName>CUST</sourceName>";

/// A single row.
pub fn position(entity: &str, security: &str, quantity: u32) -> String {
    let fields = format!("<entityId>{entity}</entityId>{DAY}{}<quantity>{quantity}</quantity>", primary_id(security));
    transaction("", "warehousePosition", &fields)
}

/// A position in the batch of its fund's day.
pub fn batch_row(entity: &str, security: &str, quantity: u32) -> String {
    let header = format!("<header><batchKey>{entity}^20260302^CUST</batchKey>");
    position(entity, security, quantity).replace("<header>", &header)
}

pub fn with_action(transactions: &str, action: &str) -> String {
    transactions.replace("<header>", &format!("<header><action>{action}</action>"))
}

pub fn base64(content: &[u8]) -> String {
    BASE64_STANDARD.encode(content)
}

pub fn zip(members: &[(&str, &str)]) -> Vec<u8> {
    zip_with(members, SimpleFileOptions::default())
}

pub fn zip_with(members: &[(&str, &str)], options: SimpleFileOptions) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        writer.start_file(*name, options).unwrap();
        writer.write_all(content.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub fn gzip(content: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

pub fn unzip(archive: &[u8]) -> Vec<(String, String)> {
    let mut zip = zip::ZipArchive::new(Cursor::new(archive)).unwrap();
    let members = (0..zip.len()).map(|index| {
        let member = zip.by_index(index).unwrap();
        (member.name().unwrap().into_owned(), std::io::read_to_string(member).unwrap())
    });
    members.collect()
}

pub fn extract(id: &str, feed_type: &str, more: &[(&str, &str)]) -> String {
    rtr(id, &[&[("ActionType", "EXTRACT"), ("FeedType", feed_type)], more].concat())
}

pub fn trade(id: &str, fields: &str) -> String {
    transaction(&format!("<identifier><transactionId>{id}</transactionId></identifier>"), "warehouseTrade", fields)
}

/// The texts of the elements with this name in a result, sorted.
pub fn texts(document: &str, name: &str) -> String {
    if document.is_empty() {
        return String::new();
    }
    let document = roxmltree::Document::parse(document).unwrap();
    let mut texts: Vec<_> =
        document.descendants().filter(|node| node.has_tag_name((EML, name))).filter_map(|node| node.text()).collect();
    texts.sort_unstable();
    texts.join(" ")
}
