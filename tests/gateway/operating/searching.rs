use eaglegate::operations::history::{Query, Search};
use eaglegate::platform::definitions::Problems;
use eaglegate::platform::users::User;
use eaglegate::workflows::streams::Streams;
use proptest::prelude::*;

use super::*;

#[test]
fn tasks_are_found_by_id_status_stream_and_time_before_and_after_the_tally() {
    let gateway = Gateway::start();
    let loader = gateway.add_user("loader", "load");
    gateway.run(small_load("A_1", &[])).expect("SUCCESS");
    gateway.run(failing_load("A%2", "F1")).expect("FAILED");
    gateway.run(extract("B_1", "PRICEEXTRACT", &[])).expect("NO_DATA");
    Answer::of(gateway.soap_as(loader, small_load("B_2", &[]))).accepted();
    gateway.await_task("B_2");
    let waiting =
        with_header(&staged_load("C", "late.zip", &[]), "<expiryTimestamp>2999-01-01T00:00:00Z</expiryTimestamp>");
    gateway.send(waiting).accepted();
    let second_end = gateway.tasks(&["--id", "A%"])[0]["finishedAt"].as_str().unwrap().to_owned();

    for _ in 0..2 {
        assert_eq!(gateway.ids(&[]), "C B_2 B_1 A%2 A_1");
        assert_eq!(gateway.ids(&["--id", "A_"]), "A_1");
        assert_eq!(gateway.ids(&["--id", "B", "--status", "success"]), "B_2");
        let statuses =
            ["FAILED", "no_data", "in_progress", "retrying"].map(|status| gateway.ids(&["--status", status]));
        assert_eq!(statuses, ["A%2", "B_1", "C", ""]);
        assert_eq!(gateway.ids(&["--stream", WORKFLOWS]), "C B_2 A%2 A_1");
        assert_eq!(gateway.ids(&["--since", &second_end]), "C B_2 B_1 A%2");
        assert_eq!(gateway.ids(&["--until", &second_end, "--since", "1H", "--stream", WORKFLOWS]), "A%2 A_1");
        assert_eq!(gateway.home.run_as(loader, &["tasks", "--ids"]).1, "B_2\n");
        gateway.await_tally();
    }
    assert_eq!(gateway.home.must(&["tasks", "--ids", "--status", "success"]), "A_1\nB_2\n");
    assert_has(&gateway.home.must(&["tasks"]), "load positions.xml    1 of 2 records were not loaded.");
    refuses(&gateway.home, &["tasks", "--since", "03/02/2026"], "\"03/02/2026\" is not a time such as 12h");
    refuses(&gateway.home, &["tasks", "--since", "5M"], "\"5M\" is not a time such as 12h");
    assert_has(gateway.await_state("C", "waiting")["detail"].as_str().unwrap(), "Waiting for late.zip to arrive");
    refuses(&gateway.home, &["tasks", "--stream", "eaglegate_delivery"], "Did you mean eaglegate_deliver?");
    assert_has(&gateway.get("/eagle/v2/tasks?state=failed").body, "unknown field `state`");
}

#[test]
fn a_file_that_was_refused_is_listed_with_the_reason() {
    let gateway = Gateway::start();
    gateway.home.put("inbound/typo.xml", extract("TYPO", "PRICEXTRACT", &[]));
    let refusal = eventually("the refusal", || gateway.tasks(&["--status", "refused"]).pop());
    assert_eq!([&refusal["reference"], &refusal["status"]], ["TYPO/1", "FAILED"]);
    assert_eq!([gateway.ids(&[]), gateway.ids(&["--status", "success"])], ["TYPO/1", ""]);
    for page in ["/console/overview", "/console/tasks/TYPO%2F1"] {
        assert_has(&gateway.page(ADMIN, page).body, "PRICEXTRACT");
    }
}

#[test]
fn pages_miss_and_repeat_no_task_even_among_equal_ends() {
    let gateway = Gateway::start();
    gateway.home.must(&["pause", WORKFLOWS]);
    gateway.home.sql(&format!(
        "INSERT INTO tasks (id, finished_at, state, from_client, follows_parent, correlation_id, entry_stream, stream, owner)
         SELECT 1000 + n, CASE WHEN n <= 3500 THEN now() + n / 7 * interval '1 microsecond' END,
                CASE WHEN n <= 3500 THEN 'succeeded' ELSE 'ready' END, true, false, 'T' || n, '{WORKFLOWS}',
                CASE WHEN n % 3 = 0 THEN '{FRONT_DOOR}' ELSE '{WORKFLOWS}' END, 'admin'
         FROM generate_series(1, 4700) n;
         INSERT INTO task_inputs (task_id, job) SELECT id, '' FROM tasks"
    ));
    gateway.await_tally();
    let expected = |keep: fn(&u32) -> bool| (1..=4700).filter(keep).map(|n| format!("T{n}\n")).collect::<String>();
    let listed = |more: &[&str]| gateway.home.must(&[&["tasks", "--ids", "--limit", "9000"], more].concat());
    assert!(listed(&[]) == expected(|_| true));
    assert!(listed(&["--id", "T"]) == expected(|_| true));
    assert!(listed(&["--id", "T1"]) == expected(|n| n.to_string().starts_with('1')));
    assert!(listed(&["--stream", FRONT_DOOR]) == expected(|n| n % 3 == 0));
    assert_has(&gateway.page(ADMIN, "/console/overview").body, "Succeeded<strong>3,500<");
}

#[test]
fn a_search_that_is_cut_off_says_how_to_narrow_it() {
    let gateway = Gateway::start();
    let _slow = gateway.home.hold("LOCK TABLE task_inputs");
    std::thread::scope(|scope| {
        let search = scope.spawn(|| gateway.get("/eagle/v2/tasks"));
        // To the search, this looks like its timeout.
        let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query LIKE 'WITH found %'";
        gateway.home.await_sql(&format!("{cancel} AND wait_event_type = 'Lock'"), "t");
        assert_has(&search.join().unwrap().body, "narrow it with since and until");
    });
}

proptest! {
    #![proptest_config(trees::seeded(300))]

    #[test]
    fn a_typed_field_is_taken_or_quoted_back(text in "(open|-|\\+)?[0-9]{0,19}[-.:T dhyé]{0,2}[0-9]{0,8}", field in 0..3) {
        let folder = tempfile::tempdir().unwrap();
        let streams = Streams::load(&eaglegate::platform::home::Home::at(Some(folder.path().into())).unwrap(), &mut Problems::default());
        let mut query = Query::default();
        *[&mut query.since, &mut query.after, &mut query.limit][field as usize] = text.clone();
        if let Err(problem) = Search::new(&query, &User::at_the_command_line("x"), &streams, chrono_tz::Asia::Tokyo) {
            prop_assert!(problem.contains(text.trim()), "{}", problem);
        }
    }
}
