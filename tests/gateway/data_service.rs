use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_life_cycle_of_an_identity_client() {
    let gateway = Gateway::start();
    let send = |id: &str, header: &str, fields: &str| {
        let message = format!(
            "<EagleML xmlns='{EML}' eaglemlType='UserAdministrationTransactionMessage'><header><sentBy>idm</sentBy></header>\
             <taskIdentifier><correlationId>{id}</correlationId><businessTaskId>USERS</businessTaskId></taskIdentifier>\
             <userAdministrationTransaction><header>{header}</header><user><userId>a+b@x</userId>{fields}</user>\
             </userAdministrationTransaction></EagleML>"
        );
        assert_eq!(gateway.run(envelope(&message)).expect("SUCCESS").all("failedRecords"), ["0"]);
    };
    let read = || {
        gateway.get("/eagle/v2/users?userid=a%2Bb%40x&outputFormat=json&streamName=eagle_ml-2-0_default_out_extract_service").json()
    };
    let message = |transactions: Value| json!({"userAdministrationTransactionMessage": {"userAdministrationTransaction": transactions}});
    gateway.load(&transaction("", "user", "<userId>a+b@xy</userId>"));

    send("1", "<action>ADD</action>", "<accountState>U</accountState><groups><group>A</group></groups>");
    assert_eq!(
        read(),
        message(json!([{"user": {"userId": "a+b@x", "accountState": "U", "groups": {"group": ["A"]}}}]))
    );
    send("2", "<action>CHANGE</action>", "<groups><group>B</group></groups>");
    assert_eq!(
        read(),
        message(json!([{"user": {"userId": "a+b@x", "accountState": "U", "groups": {"group": ["A", "B"]}}}]))
    );
    send(
        "3",
        "<action>CHANGE</action><processingOptions>REINSERT</processingOptions>",
        "<groups><group>B</group></groups>",
    );
    assert_eq!(read(), message(json!([{"user": {"userId": "a+b@x", "groups": {"group": ["B"]}}}])));
    send("4", "<action>DELETE</action>", "");
    assert_eq!(read(), message(json!([])));
    assert_eq!(gateway.home.sql("SELECT name FROM users"), "admin");
}

#[test]
fn records_are_found_by_any_key_field() {
    let gateway = Gateway::start();
    let price = |id: &str, more: &str| transaction("", "issuePrice", &format!("{}{DAY}{more}", primary_id(id)));
    let isin = security("A", "").replace("CUSIP", "ISIN");
    gateway
        .load(&[entity("F"), entity("G"), security("A", ""), security("A^.", ""), security("AB", ""), isin].concat());
    gateway.load(
        &[price("A", ""), price("A", "<priceExchangeCode>X.</priceExchangeCode>"), price("AB", ""), trade("T^1", "")]
            .concat(),
    );
    gateway.load(&[position("F", "A", 1), position("F", "AB", 2), position("G", "A", 3)].concat());
    let count = |query: &str| {
        let json = gateway.get(&format!("/eagle/v2/{query}")).json();
        let message =
            json.as_object().unwrap().values().next().unwrap().as_object().unwrap_or_else(|| panic!("{query}: {json}"));
        message.values().next().unwrap().as_array().unwrap().len()
    };
    let expected = [
        ("securities", 4),
        ("securities?primaryassetid=A", 2),
        ("securities?PrimaryAssetId=A&primaryassettype=cusip", 1),
        ("securities?primaryassettype=CUSIP", 3),
        ("securities?primaryassetid=A%5E.", 1),
        ("securities?maxrows=3", 3),
        ("entities?entityid=F", 1),
        ("prices?primaryassetid=A", 2),
        ("prices?priceexchangecode=X.", 1),
        ("prices?priceexchangecode=X%3F", 0),
        ("prices?effectivedate=20260302&sourcename=CUST", 3),
        ("positions?entityid=F", 2),
        ("positions?primaryassetid=A", 2),
        ("positions?batchkey=G%5E20260302%5ECUST", 1),
        ("trades?transactionid=T%5E1", 1),
        ("open-lots", 0),
    ];
    assert_eq!(expected.map(|(query, _)| (query, count(query))), expected);
    assert_has(&gateway.get("/eagle/v2/securities?maxrows=3").body, "\"reasonCode\":300");
    let eagleml = gateway.get("/eagle/v2/entities?outputformat=eagleml");
    assert_eq!(
        (eagleml.header("content-type"), texts(&eagleml.body, "entityId").as_str()),
        ("text/xml; charset=utf-8", "F G")
    );
    assert!(gateway.get("/eagle/v2/ratings?outputformat=EagleML").all("rating").is_empty());

    let refusals = [
        ("funds", 404, "users, entities, securities"),
        ("users?userid=", 400, "userId is empty"),
        ("users?userid=%00", 400, "NUL"),
        ("users?email=x", 400, "Known here are"),
        ("users?entityid=F", 400, "cannot be filtered by entityId"),
        ("users?outputformat=pdf", 400, "EagleML, CSV, JSON"),
        ("users?fromdate=yesterday", 400, "ISO 8601"),
        ("users?DeltaBased=Y", 400, "DeltaBased"),
    ];
    for (query, code, cause) in refusals {
        let answer = gateway.get(&format!("/eagle/v2/{query}"));
        assert_eq!(answer.code, code, "{query}");
        assert_has(&answer.body, cause);
    }
}

#[test]
fn clients_that_stop_reading_hold_no_connection_and_still_get_everything() {
    let gateway = Gateway::start();
    gateway.load_archive(&gzip(&data(&securities(20_000)))).expect("SUCCESS");
    let stalled = [(); 8].map(|()| {
        let mut stream = TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
        let password = base64(format!("admin:{}", ADMIN.1).as_bytes());
        let head = format!("Host: x\r\nConnection: close\r\nAuthorization: Basic {password}");
        write!(stream, "GET /eagle/v2/securities?outputformat=eagleml HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
        stream.read_exact(&mut [0; 500]).unwrap();
        stream
    });
    gateway.home.await_sql(
        "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'eaglegate' AND xact_start IS NOT NULL",
        "0",
    );
    assert_eq!(gateway.get("/eagle/v2/securities").body.matches("issueName").count(), 20_000);
    assert!(std::io::read_to_string(&stalled[0]).unwrap().ends_with("</EagleML>\n\r\n0\r\n\r\n"));
}

#[test]
fn the_openapi_description_has_every_rest_route_and_resource() {
    let gateway = Gateway::start();
    let description = gateway.get("/eagle/v2/openapi.json").json();
    let mut routes: Vec<&str> = include_str!("../../src/entrances/http/mod.rs").split('"').skip(1).step_by(2).collect();
    routes.retain(|route| route.starts_with('/') && !route.ends_with("EagleMLWebService20"));
    let mut described: Vec<&str> = description["paths"].as_object().unwrap().keys().map(String::as_str).collect();
    routes.sort_unstable();
    routes.dedup();
    described.sort_unstable();
    assert_eq!(described, routes);

    let resources =
        description["paths"]["/eagle/v2/{resource}"]["get"]["parameters"][0]["schema"]["enum"].as_array().unwrap();
    let served = gateway.get("/eagle/v2/unknown").body;
    assert_eq!(served.matches(", ").count() + 1, resources.len());
    for resource in resources {
        assert_eq!(gateway.get(&format!("/eagle/v2/{}", resource.as_str().unwrap())).code, 200);
    }
}
