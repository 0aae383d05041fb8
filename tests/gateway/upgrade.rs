//! Opens what the first release left on disk. `tests/fixtures/release-1/write.py` says what that holds.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::partners::Partner;
use crate::support::*;

const PASSWORD: &str = "test-password";
const PAUSED_STREAM: &str = "eagle_ml-2-0_default_cm_ndfa";
const BY_ACCOUNT: &str = "<xrefAccountId>ACC-4</xrefAccountId><xrefAccountIdType>CUSTODY</xrefAccountIdType>";
const LOWER_CASE_CUSIP: &str = "abc123xy9";
const RESOURCES: [&str; 11] = [
    "users",
    "entities",
    "securities",
    "prices",
    "ratings",
    "positions",
    "open-lots",
    "trades",
    "close-lots",
    "cash-activity",
    "accounting",
];
/// The release had no resource for these, nor for `entity`.
const OTHER_TYPES: [&str; 4] = ["issuerOrganization", "codeValue", "genericCA", "deskNote"];
/// The UIDs that have marks, and their filters.
const DELTAS: [(&str, &[(&str, &str)]); 4] = [
    ("ALL", &[]),
    ("FUND", &[("entityselectionvalue", "F1")]),
    ("SOURCE", &[("sourcename", "CUST")]),
    ("DAY", &[("effectivedate", "2026-03-02")]),
];

fn fixture(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/release-1").join(relative)
}

/// The current build, on a copy of the fixture.
struct Upgraded {
    gateway: Gateway,
    /// Only lends its Postgres, and so must end last.
    _server: Gateway,
}

impl Upgraded {
    /// Cancels the paused load, as the changelog advises, because later loads would wait for it.
    fn start() -> Self {
        let upgraded = Self::with_paused_load();
        upgraded.home.must(&["cancel", "QUEUED"]);
        upgraded
    }

    fn with_paused_load() -> Self {
        let server = Gateway::start();
        server.home.sql("CREATE DATABASE released");
        let restore = server.home.psql().args(["-dreleased", "-1f"]).arg(fixture("database.sql")).output().unwrap();
        assert!(restore.status.success(), "{}", String::from_utf8_lossy(&restore.stderr));

        let home = Home::new();
        unpack(&fixture("home"), &home.path(""));
        let socket = server.home.path("postgres");
        let url = format!("postgresql:///released?host={}&port=5432&user=eaglegate", socket.display());
        Self { gateway: home.start_with(&[("DATABASE_URL", &url)]), _server: server }
    }
}

impl Deref for Upgraded {
    type Target = Gateway;

    fn deref(&self) -> &Gateway {
        &self.gateway
    }
}

/// Copies a folder, and inflates its `.gz` files.
fn unpack(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if source.is_dir() {
            unpack(&source, &target);
        } else if source.extension().is_some_and(|extension| extension == "gz") {
            let mut content = Vec::new();
            flate2::read::GzDecoder::new(File::open(source).unwrap()).read_to_end(&mut content).unwrap();
            fs::write(target.with_extension(""), content).unwrap();
        } else {
            fs::copy(source, target).unwrap();
        }
    }
}

/// The text of each object in a result, without its header, sorted.
fn objects(result: &str) -> Vec<String> {
    if result.is_empty() {
        return Vec::new();
    }
    let document = roxmltree::Document::parse(result).unwrap();
    let transactions =
        document.root_element().children().filter(|node| node.tag_name().name().ends_with("Transaction"));
    let objects = transactions.flat_map(|node| node.children()).filter(|node| node.is_element());
    sorted(objects.filter(|node| !node.has_tag_name((EML, "header"))).map(|node| result[node.range()].to_owned()))
}

fn sorted(texts: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut texts = Vec::from_iter(texts);
    texts.sort();
    texts
}

/// What the release answered for a resource or a type.
fn released(name: &str) -> String {
    fs::read_to_string(fixture(&format!("expected/{name}.xml"))).unwrap()
}

/// The objects that the upgrade must leave of a resource or a type.
fn expected(name: &str) -> Vec<String> {
    let mut all = objects(&released(name));
    match name {
        "entities" => all.extend(objects(&released("entity"))),
        "genericCA" => all.retain(|action| action.contains("<rate>0.52</rate>")),
        _ => {}
    }
    sorted(all)
}

/// The same, after one value has been corrected.
#[track_caller]
fn corrected(name: &str, old: &str, new: &str) -> Vec<String> {
    let all = expected(name);
    assert_eq!(all.concat().matches(old).count(), 1, "{old} in {name}");
    sorted(all.iter().map(|object| object.replace(old, new)))
}

/// What a gateway answers for a resource or a type.
#[track_caller]
fn answer(gateway: &Gateway, name: &str) -> String {
    if OTHER_TYPES.contains(&name) { gateway.extract(name, &[]) } else { look_up(gateway, name, "") }
}

#[track_caller]
fn look_up(gateway: &Gateway, resource: &str, more: &str) -> String {
    let answer = gateway.get(&format!("/eagle/v2/{resource}?outputformat=eagleml{more}"));
    assert_eq!(answer.code, 200, "{}", answer.body);
    answer.body
}

#[track_caller]
fn stored(gateway: &Gateway, name: &str) -> Vec<String> {
    objects(&answer(gateway, name))
}

#[track_caller]
fn assert_whole(gateway: &Gateway) {
    for name in RESOURCES.into_iter().chain(OTHER_TYPES) {
        assert_eq!(stored(gateway, name), expected(name), "{name}");
    }
}

/// The files of a generic delta.
#[track_caller]
fn delta(gateway: &Gateway, uid: &str, filters: &[(&str, &str)]) -> Vec<String> {
    let archive = gateway.extract_all(&[&[("DeltaBased", "Y"), ("DeltaBasedUID", uid)], filters].concat());
    if archive.is_empty() { Vec::new() } else { unzip(&archive).into_iter().map(|(_, content)| content).collect() }
}

fn row(ids: &str, quantity: u32) -> String {
    transaction("", "warehousePosition", &format!("{ids}{DAY}<quantity>{quantity}</quantity>"))
}

fn price(security: &str, amount: &str) -> String {
    transaction("", "issuePrice", &format!("{}{DAY}<price>{amount}</price>", primary_id(security)))
}

/// Links the hub to a new spoke `S1`, which has the fund and the security of the fixture's trades.
fn new_spoke(hub: &Gateway) -> Gateway {
    let role = "<CODE>:W_I2I_IS_SPOKE: := 'YES';</CODE>";
    let home = Home::new().with("eaglegate.toml", "region = 'S1'");
    let spoke = home.with("dynamic/msgcenter/customer/i2i_config_spoke.inc", role).start();
    assert!(spoke.home.run_with_input(&["user", "add", "hub", "--role", "load", "--password-stdin"], PASSWORD).0);
    spoke.load(&(entity("F1") + &security("S1", "")));
    let address = format!("<CODE>:w_i2i_web_service_url: := '{}/EagleMLWebService20';</CODE>", spoke.url);
    hub.home.clone().with("dynamic/msgcenter/w_config.inc", address);
    spoke
}

#[track_caller]
fn push_trades(hub: &Gateway, more: &[(&str, &str)]) -> Answer {
    let push = [("ProfileName", "eagle_wrf_i2i_delta"), ("SpokeSID", "S1"), ("FeedType", "TRADEEXTRACT")];
    hub.run(rtr("PUSH_{GUID}", &[&push, more].concat()))
}

#[test]
fn every_record_is_given_with_the_same_text() {
    assert_whole(&Upgraded::start());
}

#[test]
fn records_are_found_by_the_same_ids() {
    let gateway = Upgraded::start();
    for (resource, id) in
        [("securities", "securityAlias"), ("trades", "transactionId"), ("accounting", "transactionId")]
    {
        assert_eq!(texts(&answer(&gateway, resource), id), texts(&released(resource), id), "{resource}");
    }
    let quantities = |resource: &str, filter: &str| texts(&look_up(&gateway, resource, filter), "quantity");
    assert_eq!(quantities("accounting", "&transactionid=TWO_LEGS"), "-10 10");
    assert_eq!(quantities("positions", "&batchkey=B1"), "301 302");
    assert_eq!(quantities("positions", "&batchkey=F2%5E20260302%5ECUST"), "201 202");
    assert_eq!(quantities("positions", "&entityid=F1&effectivedate=2026-03-02"), "101 102");
    assert_eq!(texts(&look_up(&gateway, "prices", &format!("&primaryassetid={LOWER_CASE_CUSIP}")), "price"), "7.25");
}

#[test]
fn filters_see_the_fund_and_the_security_that_the_release_could_not_resolve() {
    let gateway = Upgraded::start();
    assert_eq!(texts(&look_up(&gateway, "positions", "&entityid=F4"), "quantity"), "401 402");
    assert_eq!(texts(&look_up(&gateway, "positions", "&primaryassetid=S3"), "quantity"), "401");
}

#[test]
fn its_extract_loads_into_an_empty_gateway() {
    let (gateway, replica) = (Upgraded::start(), Gateway::start());
    replica.load_archive(&gateway.extract_all(&[])).expect("SUCCESS");
    replica.load_archive(gateway.extract("USEREXTRACT", &[]).as_bytes()).expect("SUCCESS");
    assert_whole(&replica);
}

#[test]
fn users_sign_in_with_their_roles() {
    let gateway = Upgraded::start();
    let code = |user: (&str, &str), path: &str| Answer::of(gateway.request(user, Method::GET, path)).code;
    let codes = |user| ["/eagle/v2/entities", "/eagle/v2/streams", "/eagle/v2/audit"].map(|path| code(user, path));
    assert_eq!(codes(ADMIN), [200, 200, 200]);
    assert_eq!(codes(("submit", PASSWORD)), [200, 403, 403]);
    assert_eq!(codes(("read", PASSWORD)), [403, 200, 403]);
    assert_eq!(codes(("load", PASSWORD)), [403, 403, 403]);
    assert_eq!(codes(("spoke", PASSWORD)), [403, 403, 403]);
    assert_eq!(codes(("load", "wrong")), [401, 401, 401]);
    assert_eq!(code(("load", PASSWORD), "/eagle/v2/tasks/FIRST"), 200, "its own task");
    Answer::of(gateway.soap_as(("load", PASSWORD), small_load("NEW", &[]))).accepted();
}

#[test]
fn the_stored_credential_signs_in_to_a_sink() {
    let (gateway, web) = (Upgraded::start(), Partner::https());
    let cfg = json!({"url": format!("https://{}/in", web.address()), "ca_file": gateway.home.adopt(&web, "cert.pem")});
    let sink = json!({"sink": "s", "type": "HTTP", "credentials": "partners/web", "cfg": cfg});
    gateway.deliver(&sink, "a.txt", b"content").expect("SUCCESS");
    assert_eq!(web.read("files/in/a.txt").unwrap(), b"content");
}

#[test]
fn finished_tasks_keep_their_reports_results_and_ids() {
    let gateway = Upgraded::start();
    gateway.await_task("FIRST").expect("SUCCESS");
    assert_eq!(gateway.await_task("EARLY_PRICES").expect("FAILED").all("identifierValue"), ["LATE1", "LATE2"]);
    assert_eq!(gateway.result(&gateway.await_task("OLD_EXTRACT")), released("OLD_EXTRACT").as_bytes());
    gateway.send(small_load("FIRST", &[])).refused(1, "already accepted");
}

#[test]
fn the_queued_task_runs_when_its_stream_is_resumed() {
    let gateway = Upgraded::with_paused_load();
    gateway.send(small_load("SAME_FEED", &[])).accepted();
    gateway.load(&security("OTHER_FEED", ""));
    for id in ["QUEUED", "SAME_FEED"] {
        gateway.get(&format!("/eagle/v2/tasks/{id}")).expect("IN_PROGRESS");
    }
    gateway.home.must(&["resume", PAUSED_STREAM]);
    for id in ["QUEUED", "SAME_FEED"] {
        gateway.await_task(id).expect("SUCCESS");
    }
    assert_has(&answer(&gateway, "entities"), "<entityName>Fund QUEUED</entityName>");
}

#[test]
fn the_waiting_task_runs_when_its_archive_comes() {
    let gateway = Upgraded::start();
    gateway.get("/eagle/v2/tasks/WAITING").expect("IN_PROGRESS");
    gateway.home.put("cmw/in/waiting.xml", data(&entity("AWAITED")));
    gateway.await_task("WAITING").expect("SUCCESS");
    assert_has(&answer(&gateway, "entities"), "<entityId>AWAITED</entityId>");
}

#[test]
fn a_retry_fills_its_gap_and_leaves_what_the_release_loaded_later() {
    let gateway = Upgraded::start();
    gateway.retry("EARLY_PRICES").expect("SUCCESS");
    let amount = |id: &str| texts(&look_up(&gateway, "prices", &format!("&primaryassetid={id}")), "price");
    assert_eq!(["LATE1", "LATE2", "S3"].map(amount), ["11", "23", "33"]);

    let request = gateway.request(ADMIN, Method::GET, "/eagle/v2/tasks/EARLY_PRICES");
    assert_eq!(
        Answer::of(request.header("Accept", "application/json")).json()["changes"],
        json!({"added": 1, "changed": 0, "unchanged": 0, "removed": 0, "older": 0, "superseded": 1})
    );
}

#[test]
fn a_single_row_corrects_each_kind_of_stored_position() {
    let gateway = Upgraded::start();
    let of_fund = |fund: &str| format!("<entityId>{fund}</entityId>{}", primary_id("S1"));
    let corrections = [
        ("stored without a batchKey", of_fund("F1"), 101),
        ("under a key of Eagle's form", of_fund("F2"), 201),
        ("under a free-form key", of_fund("F3"), 301),
        ("by cross-reference and ticker", format!("{BY_ACCOUNT}<ticker>TCK</ticker>"), 401),
    ];
    let mut positions = expected("positions");
    for (kind, ids, quantity) in corrections {
        gateway.load(&row(&ids, quantity + 50));
        let [old, new] = [quantity, quantity + 50].map(|each| format!("<quantity>{each}<"));
        positions = sorted(positions.iter().map(|position| position.replace(&old, &new)));
        assert_eq!(stored(&gateway, "positions"), positions, "{kind}");
    }
    gateway.load(&position("F4", "S3", 499));
    assert_eq!(texts(&answer(&gateway, "positions"), "quantity"), "102 151 202 251 302 351 402 499");
}

#[test]
fn a_batch_replaces_each_kind_of_stored_batch() {
    let gateway = Upgraded::start();
    let batches = [
        ("F1^20260302^CUST", position("F1", "S1", 1)),
        ("F2^20260302^CUST", position("F2", "S1", 2)),
        ("B1", position("F3", "S1", 3)),
        ("entity^20260302^CUST", row(&format!("{BY_ACCOUNT}<ticker>TCK</ticker>"), 4)),
    ];
    for (key, rows) in batches {
        gateway.load(&rows.replace("<header>", &format!("<header><batchKey>{key}</batchKey>")));
    }
    assert_eq!(texts(&answer(&gateway, "positions"), "quantity"), "1 2 3 4");
}

#[test]
fn a_reload_of_what_has_a_key_only_now_doubles_nothing() {
    let gateway = Upgraded::start();
    let as_sent = |objects: Vec<String>| -> String {
        objects.iter().map(|object| format!("<referenceTransaction>{object}</referenceTransaction>")).collect()
    };
    for name in ["entity", "issuerOrganization", "codeValue", "genericCA", "deskNote"] {
        gateway.load(&as_sent(expected(name)));
    }
    assert_whole(&gateway);

    let corrections = [
        ("issuerOrganization", "First Issuer", "Renamed"),
        ("codeValue", "France", "FRANCE"),
        ("genericCA", "0.52", "0.53"),
    ];
    for (name, old, new) in corrections {
        gateway.load(&as_sent(corrected(name, old, new)));
        assert_eq!(stored(&gateway, name), corrected(name, old, new));
    }
}

#[test]
fn a_reload_of_equal_trades_without_an_id_adds_none() {
    let gateway = Upgraded::start();
    let fields = format!("<entityId>F1</entityId>{}{DAY}<quantity>5</quantity>", primary_id("S1"));
    gateway.load(&transaction("", "warehouseTrade", &fields).repeat(2));
    assert_eq!(stored(&gateway, "trades"), expected("trades"));
}

#[test]
fn a_cusip_that_was_stored_in_lower_case_is_not_doubled() {
    let gateway = Upgraded::start();
    for (id, amount) in [(LOWER_CASE_CUSIP.to_owned(), "7.50"), (LOWER_CASE_CUSIP.to_uppercase(), "7.75")] {
        gateway.load(&(security(&id, DAY) + &price(&id, amount)));
        assert_eq!(stored(&gateway, "securities").len(), expected("securities").len());
        let amounts = texts(&released("prices").replace("7.25", amount), "price");
        assert_eq!(texts(&answer(&gateway, "prices"), "price"), amounts);
    }
}

#[test]
fn a_value_that_the_types_refuse_can_be_corrected() {
    let gateway = Upgraded::start();
    gateway.load(
        &(price("S2", "99.5")
            + &with_action(&trade("BAD_DATE", "<effectiveDate>2026-05-04</effectiveDate>"), "UPDATE")),
    );
    assert_eq!(stored(&gateway, "prices"), corrected("prices", "N/A", "99.5"));
    assert_eq!(stored(&gateway, "trades"), corrected("trades", "05/04/2026", "2026-05-04"));
    assert_eq!(texts(&look_up(&gateway, "trades", "&effectivedate=2026-05-04"), "transactionId"), "BAD_DATE");
}

/// Whether the upgrade may give an object another key, so that a delta sends it once more.
fn may_have_a_new_key(object: &str) -> bool {
    let types = ["entity", "issuerOrganization", "codeValue", "genericCA", "warehousePosition", "warehouseOpenLot"];
    types.iter().any(|name| object.starts_with(&format!("<{name}>")))
        || object.to_lowercase().contains(LOWER_CASE_CUSIP)
}

#[test]
fn each_delta_goes_on_from_its_mark() {
    let gateway = Upgraded::start();
    for (uid, filters) in DELTAS {
        let (trades, others): (Vec<_>, Vec<_>) =
            delta(&gateway, uid, filters).into_iter().partition(|file| file.contains("<warehouseTrade"));
        let trades = trades.concat();
        assert_eq!(
            [texts(&trades, "transactionId"), texts(&trades, "action")],
            ["DROPPED OWED", "ADD DELETE"],
            "{uid}"
        );
        for object in others.iter().flat_map(|file| objects(file)) {
            assert!(may_have_a_new_key(&object), "{uid} sent {object} again");
        }
        assert_eq!(delta(&gateway, uid, filters), [""; 0], "{uid}");
    }
}

#[test]
fn a_filtered_delta_takes_back_a_record_that_the_release_sent() {
    let gateway = Upgraded::start();
    gateway.load(&with_action(&trade("T1", "<sourceName>DESK</sourceName>"), "UPDATE"));
    let trades = delta(&gateway, "SOURCE", &[("sourcename", "CUST"), ("FeedType", "TRADEEXTRACT")]).concat();
    assert_eq!([texts(&trades, "transactionId"), texts(&trades, "action")], ["DROPPED OWED T1", "ADD DELETE DELETE"]);
}

#[test]
fn what_a_delta_sends_once_more_does_no_harm_to_an_upgraded_replica() {
    let (gateway, replica) = (Upgraded::start(), Upgraded::start());
    replica.load_archive(&gateway.extract_all(&[("DeltaBased", "Y"), ("DeltaBasedUID", "ALL")])).expect("SUCCESS");
    assert_whole(&replica);
}

#[test]
fn a_push_goes_on_from_its_mark() {
    let hub = Upgraded::start();
    let spoke = new_spoke(&hub);
    push_trades(&hub, &[]).expect("SUCCESS");
    let trades = answer(&spoke, "trades");
    assert_eq!((texts(&trades, "transactionId").as_str(), objects(&trades).len()), ("OWED", 1));
    push_trades(&hub, &[]).expect("NO_DATA");
}

/// A mark is found by this JSON. A new filter must be left out of it while it is not set, or every delta starts again.
#[test]
fn the_filters_of_a_mark_are_written_as_the_release_wrote_them() {
    let hub = Home::new().with("eaglegate.toml", "region = 'HUB'");
    unpack(&fixture("home/dynamic/msgcenter"), &hub.path("dynamic/msgcenter"));
    let hub = hub.start();
    let _spoke = new_spoke(&hub);
    hub.load(&[entity("F1"), security("S1", ""), trade("T", &format!("<entityId>F1</entityId>{DAY}"))].concat());
    let newest = || -> Value {
        let query = "SELECT filters FROM delta_marks WHERE feed = 'warehouseTrade' ORDER BY id DESC LIMIT 1";
        serde_json::from_str(&hub.home.sql(query)).unwrap()
    };

    delta(&hub, "U", &[]);
    assert_eq!(
        newest(),
        json!({"entities": null, "effective_date": null, "sources": null, "from": null, "to": null, "lookups": []})
    );

    let filters = [
        ("entityselectionvalue", "F2,F1"),
        ("effectivedate", "20260302"),
        ("sourcename", "DESK,CUST"),
        ("fromdate", "2026-03-01"),
        ("todate", "2026-03-31"),
    ];
    delta(&hub, "U", &filters);
    assert_eq!(
        newest(),
        json!({
            "entities": ["F1", "F2"], "effective_date": "2026-03-02", "sources": ["CUST", "DESK"],
            "from": "2026-03-01T00:00:00Z", "to": "2026-03-31T23:59:59.999999Z", "lookups": [],
        })
    );

    let of_spoke = |spoke: Value| {
        json!({
            "entities": ["F1"], "effective_date": null, "sources": null, "from": null, "to": null, "lookups": [],
            "spoke": spoke,
        })
    };
    push_trades(&hub, &[]).expect("SUCCESS");
    assert_eq!(
        newest(),
        of_spoke(json!({"xref_types": null, "forwards": null, "xref_output": null, "with_alias": false}))
    );
    let choices =
        [("i2iXrefTypes", "A"), ("i2iSecurities", "NON_FORWARDS"), ("i2iXrefOutput", "B"), ("i2iSendAlias", "YES")];
    push_trades(&hub, &choices);
    assert_eq!(
        newest(),
        of_spoke(json!({"xref_types": ["A"], "forwards": false, "xref_output": ["B"], "with_alias": true}))
    );
}
