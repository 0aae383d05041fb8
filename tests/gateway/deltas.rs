use std::sync::atomic::{AtomicBool, Ordering};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

const DELTA: [(&str, &str); 2] = [("DeltaBased", "Y"), ("DeltaBasedUID", "U")];

fn delta(gateway: &Gateway, feed_type: &str, more: &[(&str, &str)]) -> String {
    gateway.extract(feed_type, &[&DELTA, more].concat())
}

#[test]
fn a_delta_has_what_changed_since_its_own_last_run() {
    let gateway = Gateway::start();
    let ids = |more: &[(&str, &str)]| texts(&delta(&gateway, "SMFEXTRACT", more), "primaryAssetId");
    gateway.load(
        &[
            security("A", DAY),
            security("B", "<secret/>"),
            security("OLD", ""),
            with_action(&security("OLD", ""), "DELETE"),
        ]
        .concat(),
    );
    assert_eq!([ids(&[]), ids(&[])], ["A B", ""]);
    gateway.load(&(security("A", DAY) + &security("C", "")));
    assert_eq!(ids(&[]), "C");
    assert_eq!(ids(&[("sourcename", "CUST")]), "A", "other filters have their own mark");
    let other_uid = gateway.extract("SMFEXTRACT", &[("DeltaBased", "yes"), ("DeltaBasedUID", "V")]);
    assert_eq!(texts(&other_uid, "primaryAssetId"), "A B C");

    let expected = [
        ("EagleML", format!("<action>DELETE</action><objectType>GenericSMF</objectType><securityAlias>2</securityAlias></header><genericSMF>{}</genericSMF>", primary_id("B"))),
        ("CSV", "DELETE,GenericSMF,2,B,CUSIP\r\n".into()),
        ("JSON", r#"{"header":{"action":"DELETE","securityAlias":"2"},"genericSMF":{"primaryAssetId":"B","primaryAssetType":"CUSIP"}}"#.into()),
    ];
    for (format, deletion) in expected {
        gateway.load(&security("B", "<secret/>"));
        gateway.load(&with_action(&security("B", ""), "DELETE"));
        assert_has(&delta(&gateway, "SMFEXTRACT", &[("OutputFormat", format)]), &deletion);
    }
    assert_eq!(ids(&[]), "");
}

#[test]
fn a_record_that_stops_matching_is_taken_back_and_no_other_is_mentioned() {
    let gateway = Gateway::start();
    let of = |id: &str, entity: &str, amount: u32| {
        trade(id, &format!("<entityId>{entity}</entityId><amount>{amount}</amount>"))
    };
    let changes = || delta(&gateway, "TRADEEXTRACT", &[("entityselectionvalue", "F")]);
    gateway.load(&[entity("F"), entity("G"), of("MOVES", "F", 1), of("THEIRS", "G", 1)].concat());
    assert_eq!(texts(&changes(), "transactionId"), "MOVES");
    gateway.load(&with_action(&(of("MOVES", "G", 2) + &of("THEIRS", "G", 2)), "UPDATE"));
    let taken_back = changes();
    assert_eq!(
        ["transactionId", "action", "amount", "entityId"].map(|name| texts(&taken_back, name)),
        ["MOVES", "DELETE", "", ""]
    );
    gateway.load(&(of("MOVES", "G", 3) + &with_action(&of("THEIRS", "G", 2), "DELETE")));
    assert_eq!(changes(), "");
}

#[test]
fn an_extract_that_fails_leaves_no_file_and_keeps_its_mark() {
    let gateway = Home::new().with("streams/eagle_ml-2-0_default_out_q.toml", "attempts = 1").start();
    let home = &gateway.home;
    gateway.load(&(entity("F") + &entity("G")));
    home.put("blocked", "a file where the folder should be");
    gateway
        .run(extract("FAILS", "ENTITYEXTRACT", &[&DELTA[..], &[("CustomExtractLocation", "blocked")]].concat()))
        .expect("FAILED");
    gateway.load(&with_action(&entity("G"), "DELETE"));
    let next = delta(&gateway, "ENTITYEXTRACT", &[]);
    assert_eq!([texts(&next, "entityId"), texts(&next, "action")], ["F G", "ADD DELETE"]);

    // This one fails after megabytes have been written.
    let wide: String = (0..17_000).map(|index| format!("<f{index}/>")).collect();
    gateway.load(&(securities(5_000) + &transaction("", "wide", &wide)));
    let before = ["cmw/extracts", "../payloads"].map(|folder| std::fs::read_dir(home.center(folder)).unwrap().count());
    let failing = [&DELTA[..], &[("WorkflowName", "eagle_wrf_generic_extract"), ("OutputFormat", "CSV")]].concat();
    gateway.run(rtr("WIDE", &failing)).expect("FAILED").says(200, "16384 different fields");
    assert_eq!(
        ["cmw/extracts", "../payloads"].map(|folder| std::fs::read_dir(home.center(folder)).unwrap().count()),
        before
    );
    assert_eq!(delta(&gateway, "SMFEXTRACT", &[]).matches("<genericSMF>").count(), 5_000);
}

#[test]
fn a_load_that_commits_after_a_delta_and_after_a_later_load_is_in_the_next() {
    let gateway = Gateway::start();
    let home = &gateway.home;
    gateway.send(staged_load("ACCEPTED_FIRST", "late.xml", &[])).accepted();
    gateway.load(&entity("SECOND"));
    assert_eq!(texts(&delta(&gateway, "ENTITYEXTRACT", &[]), "entityId"), "SECOND");

    // The load has written and stamped its entity, and now cannot commit.
    let lock = home.hold("LOCK failed_records");
    home.put("cmw/in/late.xml", data(&(entity("FIRST") + &transaction("", "genericEntity", ""))));
    home.await_sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'", "1");
    assert_eq!(delta(&gateway, "ENTITYEXTRACT", &[]), "");
    drop(lock);
    gateway.await_task("ACCEPTED_FIRST");
    assert_eq!(texts(&delta(&gateway, "ENTITYEXTRACT", &[]), "entityId"), "FIRST");
}

#[test]
fn equal_records_without_an_id_stay_as_many_in_a_replica() {
    let (gateway, replica) = (Gateway::start(), Gateway::start());
    let cash = transaction("", "accountingCash", "<amount>1</amount>");
    let gone = with_action(&cash, "DELETE").repeat(2);
    for change in [cash.repeat(4), gone.clone(), gone + &cash.repeat(3)] {
        gateway.load(&change);
        replica.load_archive(&gateway.extract_all(&DELTA)).expect("SUCCESS");
        assert_eq!(replica.home.records("accountingCash"), gateway.home.records("accountingCash"));
    }
}

fn random_change(random: &mut StdRng) -> String {
    let (id, fund, value) =
        (random.random_range(0..12), ["F", "G"][random.random_range(0..2)], random.random_range(0..1_000));
    let fields = format!("<entityId>{fund}</entityId><v>{value}</v>");
    let change = match random.random_range(0..6) {
        0 => security(&format!("S{id}"), &format!("<v{}>{value}</v{0}>", value % 3)),
        1 => transaction(
            "",
            "issuePrice",
            &format!("<isin>I</isin>{}<v>{value}</v>", DAY.replace("CUST", &format!("C{id}"))),
        ),
        2 => batch_row(fund, "A", value).replace("CUST<", &format!("C{}<", id % 3)).repeat(random.random_range(1..4)),
        3 => trade(&format!("T{id}"), &fields),
        4 => {
            trade(&format!("T{id}"), &vec![fields; random.random_range(1..4)].join("</warehouseTrade><warehouseTrade>"))
                .replace("<header>", "<header><processingOptions>REINSERT</processingOptions>")
        }
        _ => transaction("", "accountingCash", &format!("<entityId>{fund}</entityId><v>{}</v>", id % 2))
            .repeat(random.random_range(1..4)),
    };
    if random.random_ratio(1, 4) {
        return with_action(&change, "DELETE");
    }
    // Only an UPDATE moves a transaction to another fund.
    if change.contains("<transactionId>") { with_action(&change, "UPDATE") } else { change }
}

#[test]
fn replicas_fed_by_deltas_during_concurrent_loads_miss_nothing() {
    let home = Home::new();
    let nodes = [home.start(), home.start()];
    nodes[0].load(&[entity("F"), entity("G"), security("A", "<isin>I</isin>")].concat());
    let replicas = [(Gateway::start(), vec![]), (Gateway::start(), vec![("entityselectionvalue", "F")])];
    let catch_up = |round: usize| {
        for (replica, filters) in &replicas {
            let archive = nodes[round % 2].extract_all(&[&DELTA[..], filters].concat());
            if !archive.is_empty() {
                replica.load_archive(&archive).expect("SUCCESS");
            }
        }
    };
    let enough = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (node, enough, mut random) = (&nodes[seed % 2], &enough, StdRng::seed_from_u64(seed as u64));
            scope.spawn(move || {
                for _ in (0..1_000).take_while(|_| !enough.load(Ordering::Relaxed)) {
                    node.load(&(0..random.random_range(1..4)).map(|_| random_change(&mut random)).collect::<String>());
                }
            });
        }
        (0..25).for_each(catch_up);
        enough.store(true, Ordering::Relaxed);
    });
    catch_up(0);

    let contents =
        "SELECT string_agg(feed || key || body, E'\\n' ORDER BY feed, key, body) FROM records WHERE NOT deleted";
    assert_eq!(replicas[0].0.home.sql(contents), home.sql(contents));
    assert_eq!(replicas[1].0.home.sql(contents), home.sql(&format!("{contents} AND entity_id IS DISTINCT FROM 'G'")));
    assert_eq!(home.sql("SELECT count(*) > 100 FROM tasks"), "t");
}
