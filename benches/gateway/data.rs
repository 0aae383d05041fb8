//! Generated input. Ids come in no order, and each security has four more ids to be indexed.

use std::io::{BufWriter, Cursor, Seek, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::NamedTempFile;
use zip::write::SimpleFileOptions;

const EML: &str = "http://www.eagleinvsys.com/2011/EagleML-2-0";

pub fn load_request(id: &str, parameters: &[(&str, &str)]) -> String {
    let fixed = [
        ("StreamName", "eagle_ml-2-0_default_cm_execwkfl"),
        ("ActionType", "EXECUTE"),
        ("WorkflowName", "eagle_wrf_generic_load"),
    ];
    request(id, &[&fixed, parameters].concat())
}

/// An RTR with a zip of one transaction.
pub fn small_load(id: &str, transaction: String) -> String {
    load_request(id, &[("WorkflowData", "load.zip.base64"), ("Data", &zipped(transaction))])
}

/// A zip of one transaction, in base64.
pub fn zipped(transaction: String) -> String {
    let mut zip = Cursor::new(Vec::new());
    write_zip(&mut zip, [transaction].into_iter());
    BASE64_STANDARD.encode(zip.get_ref())
}

pub fn distribution(parameters: &[(&str, &str)]) -> String {
    request("D_{GUID}", &[&[("WorkflowName", "eagle_wrf_distribute")], parameters].concat())
}

pub fn request(id: &str, parameters: &[(&str, &str)]) -> String {
    let parameters = parameters.iter().map(|(name, value)| {
        format!("\n<taskParameter><name>{name}</name><dataType>S</dataType><value>{value}</value></taskParameter>")
    });
    format!(
        r#"<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body>
<runTaskRequest xmlns="http://www.eagleinvsys.com/2011/wsdl/EagleML-2-0">
<EagleML xmlns="{EML}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="RunTaskRequest" eaglemlVersion="2-0">
<header><messageId>LOAD</messageId><sentBy>http://client.example</sentBy>
<sendTo>http://www.eagleinvsys.com/eagle_ml-2-0_default_cm_control_message</sendTo></header>
<taskIdentifier><correlationId>{id}</correlationId><businessTaskId>BENCHMARK</businessTaskId></taskIdentifier>
<taskTypeEnum>LOAD</taskTypeEnum>
<taskParameters>{}</taskParameters></EagleML></runTaskRequest></Body></Envelope>"#,
        parameters.collect::<String>()
    )
}

/// Nine characters, different for each index.
pub fn cusip(index: u64) -> String {
    format!("{:09X}", index.wrapping_mul(0x9E37_79B9_7F4A_7C15) & 0xF_FFFF_FFFF)
}

/// About 800 bytes. A new `version` changes every record.
pub fn security(index: u64, version: u64) -> String {
    let (cusip, noise) = (cusip(index), (index + 1).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 16);
    let (coupon, year, issuer) = (noise % 9_000 + version, 2027 + noise % 30, noise % 9_973);
    let (currency, country) = [("USD", "US"), ("EUR", "DE"), ("GBP", "GB"), ("JPY", "JP")][(noise % 4) as usize];
    format!(
        "<referenceTransaction><header><action>ADD</action><objectType>GenericSMF</objectType></header>\
<genericSMF><objectType>GenericSMF</objectType><sourceName>CUSTODIAN</sourceName><effectiveDate>2026-03-02</effectiveDate>\
<primaryAssetId>{cusip}</primaryAssetId><primaryAssetType>CUSIP</primaryAssetType>\
<issueName>Issuer {issuer} &amp; Co {year}</issueName><isin>US{cusip}1</isin><sedol>{:07X}</sedol>\
<assetCurrency>{currency}</assetCurrency><issueCountry>{country}</issueCountry><couponRate>{}.{:03}</couponRate>\
<maturityDate>{year}-06-15</maturityDate><processingSecurityType>DBIBFD</processingSecurityType>\
<xrefIdentifiers><xId><xId>H-{index}</xId><xIdType>HOUSE</xIdType></xId><xId><xId>BBG{cusip}</xId><xIdType>FIGI</xIdType></xId>\
</xrefIdentifiers></genericSMF></referenceTransaction>\n",
        index.wrapping_mul(0x9E37_79B1) & 0xFFF_FFFF,
        coupon / 1_000,
        coupon % 1_000,
    )
}

pub fn entity(index: u64) -> String {
    format!("<entityTransaction><genericEntity><entityId>F{index}</entityId></genericEntity></entityTransaction>\n")
}

pub fn issuer(index: u64) -> String {
    security(index, 0).replace("genericSMF", "issuerOrganization").replace("primaryAssetId", "issuerId")
}

/// One of a hundred positions of its fund, naming its security by ISIN.
pub fn position(index: u64) -> String {
    format!(
        "<warehouseTransaction><header><objectType>WarehousePosition</objectType>\
<batchKey>F{0}^20260302^CUSTODIAN</batchKey></header><warehousePosition>\
<sourceName>CUSTODIAN</sourceName><effectiveDate>2026-03-02</effectiveDate><entityId>F{0}</entityId><isin>US{1}1</isin>\
<sharesParQuantity>{2}.00</sharesParQuantity></warehousePosition></warehouseTransaction>\n",
        index / 100,
        cusip(index),
        index % 9_973 * 100,
    )
}

pub fn price(index: u64) -> String {
    format!(
        "<referenceTransaction><header><objectType>IssuePrice</objectType></header><issuePrice>\
<sourceName>VENDOR</sourceName><effectiveDate>2026-03-02</effectiveDate><primaryAssetId>{}</primaryAssetId>\
<primaryAssetType>CUSIP</primaryAssetType><price>{}.25</price></issuePrice></referenceTransaction>\n",
        cusip(index),
        index % 200,
    )
}

/// A trade without an id, which is keyed by its content.
pub fn trade(index: u64) -> String {
    format!(
        "<warehouseTransaction><warehouseTrade><sourceName>DESK</sourceName><effectiveDate>2026-03-02</effectiveDate>\
<entityId>F{}</entityId><cusip>{}</cusip><quantity>{index}</quantity></warehouseTrade></warehouseTransaction>\n",
        index / 100,
        cusip(index),
    )
}

/// A security with so many more fields. A new `version` changes one of them.
pub fn wide_security(index: u64, fields: u64, version: u64) -> String {
    let fields =
        (0..fields).map(|field| format!("<userField{field}>{}</userField{field}>", cusip(index ^ field << 20)));
    security(index, version).replace("<isin>", &(fields.collect::<String>() + "<isin>"))
}

pub fn document(transactions: impl Iterator<Item = String>) -> String {
    format!("<EagleML xmlns=\"{EML}\">\n{}</EagleML>\n", transactions.collect::<String>())
}

/// A zip with a member for each transaction.
pub fn archive_of_members(transactions: impl Iterator<Item = String>) -> NamedTempFile {
    let mut zip = zip::ZipWriter::new(BufWriter::new(NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()));
    for (index, transaction) in transactions.enumerate() {
        zip.start_file(format!("{index}.xml"), SimpleFileOptions::default()).unwrap();
        zip.write_all(document([transaction].into_iter()).as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner().unwrap()
}

/// Zips transactions as one data file, and returns that file's size.
pub fn write_zip(out: impl Write + Seek, transactions: impl Iterator<Item = String>) -> u64 {
    let mut zip = zip::ZipWriter::new(out);
    zip.start_file("records.xml", SimpleFileOptions::default().large_file(transactions.size_hint().0 > 1_000_000))
        .unwrap();
    let (mut member, mut size) = (BufWriter::new(&mut zip), 0);
    for text in [format!("<EagleML xmlns=\"{EML}\">\n")].into_iter().chain(transactions).chain(["</EagleML>".into()]) {
        member.write_all(text.as_bytes()).unwrap();
        size += text.len() as u64;
    }
    member.flush().unwrap();
    drop(member);
    zip.finish().unwrap();
    size
}

pub fn archive(transactions: impl Iterator<Item = String>) -> (NamedTempFile, u64) {
    let mut file = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let size = write_zip(&mut file, transactions);
    (file, size)
}
