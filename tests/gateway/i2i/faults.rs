//! Whatever goes wrong, a run ends with a reason, and the next delta brings every change.

use nix::sys::signal::SIGKILL;

use super::*;
use crate::support::partners::free_port;

#[test]
fn a_load_that_fails_moves_no_mark() {
    for by_push in [true, false] {
        let pair = Pair::start();
        let starter = if by_push { &pair.hub } else { &pair.spoke };
        let only_positions = [DELTA, ("FeedType", "POSITIONEXTRACT")];
        let failed = pair.run(by_push, &only_positions).expect("FAILED").says(204, "No entity has the entityId F");
        assert_eq!(failed.text("failedRecords"), "3");
        pair.run(by_push, &[DELTA, ("FeedType", "ENTITYEXTRACT,SMFEXTRACT")]).expect("SUCCESS");
        assert_eq!(pair.run(by_push, &only_positions).expect("SUCCESS").text("totalRecords"), "3");
        starter.retry(&failed.text("correlationId")).expect("SUCCESS");

        pair.hub.load(&(entity("H") + &position("H", "A", 1)));
        let stale = pair.run(by_push, &only_positions).expect("FAILED");
        pair.hub.load(&position("H", "A", 2));
        pair.run(by_push, &[DELTA]).expect("SUCCESS");
        starter.retry(&stale.text("correlationId")).expect("FAILED").says(501, "a later run has brought newer records");
        pair.spoke.assert_follows(&pair.hub, &[]);
    }
}

#[test]
fn a_spoke_that_was_restored_gets_again_what_it_has_lost() {
    let pair = Pair::start();
    pair.spoke.pull(&[]).expect("SUCCESS");
    pair.spoke.home.sql("CREATE TABLE old_records AS TABLE records; CREATE TABLE old_marks AS TABLE hub_marks");
    pair.hub.load(&(security("C", "") + &with_action(&trade("T1", ""), "DELETE")));
    pair.spoke.pull(&[DELTA]).expect("SUCCESS");
    pair.spoke.pull(&[DELTA]).expect("NO_DATA");
    pair.spoke.home.sql(
        "TRUNCATE records, hub_marks; INSERT INTO records TABLE old_records; INSERT INTO hub_marks TABLE old_marks",
    );
    pair.spoke.pull(&[DELTA]).expect("SUCCESS");
    pair.spoke.assert_follows(&pair.hub, &[]);
}

#[test]
fn either_side_may_be_killed_at_each_step() {
    let mut pair = Pair::start();
    // Each lock stops a run at one step: the extract, the spoke's load, and the hub's confirmation.
    let (extract, confirm) = ("LOCK records", "LOCK delta_marks");
    let steps = [(true, extract), (true, "lane"), (true, confirm), (false, extract), (false, "lane")];
    for (round, ((by_push, step), kills_hub)) in
        steps.into_iter().flat_map(|step| [(step, true), (step, false)]).enumerate()
    {
        let (id, Pair { hub, spoke }) = (format!("RUN{round}"), &pair);
        hub.load(&(security(&id, "") + &position("F", &id, 1)));
        let mut held = if step == extract { hub.home.hold(extract) } else { spoke.home.block_lane() };
        let sid: &[_] = if by_push { &[("SpokeSID", "S1"), DELTA] } else { &[DELTA] };
        if by_push { hub } else { spoke }.send(i2i(&id, sid)).accepted();
        if step != extract {
            spoke.home.await_sql("SELECT count(*) FROM tasks WHERE turn IS NOT NULL AND finished_at IS NULL", "1");
        }
        if step == confirm {
            held = hub.home.hold(confirm);
        }
        if step != "lane" {
            hub.home.await_sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'relation'", "1");
        }

        let Pair { hub, spoke } = pair;
        let restart = |gateway: Gateway| {
            let home = gateway.home.clone();
            gateway.end_with(SIGKILL);
            drop(held);
            home.start()
        };
        pair = if kills_hub { Pair { hub: restart(hub), spoke } } else { Pair { spoke: restart(spoke), hub } };
        pair.link("", "");
        if by_push { &pair.hub } else { &pair.spoke }.await_task(&id).expect("SUCCESS");
        pair.run(by_push, &[DELTA]).expect("NO_DATA");
    }
    pair.spoke.assert_follows(&pair.hub, &[]);
}

#[test]
fn a_side_that_is_away_is_tried_until_the_deadline_and_holds_no_worker() {
    let pair = Pair::start();
    let Pair { hub, spoke } = &pair;
    let away = format!("http://127.0.0.1:{}/EagleMLWebService20", free_port());
    pair.link(&code(&[("w_i2i_web_service_url", &away), ("w_i2i_web_service_retry_count", "2")]), "");
    hub.push("S1", &[]).expect("FAILED").says(500, "w_i2i_web_service_retry_count is used up");
    assert_eq!(hub.home.sql("SELECT failures FROM tasks WHERE parent_id IS NOT NULL"), "2");
    pair.link(&code(&[("w_i2i_web_service_url", &away), ("w_i2i_deadline", "1s")]), "");
    hub.push("S1", &[]).expect("FAILED").says(500, "tried until");
    pair.link(&code(&[("w_i2i_web_service_pass", "wrong")]), "");
    let refused = hub.push("S1", &[]).expect("FAILED").says(500, "wrong user name or password. Check the");
    assert_has(&refused.body, &spoke.url);

    let held = spoke.home.block_lane();
    pair.link(&code(&[("w_i2i_deadline", "2s")]), "");
    hub.push("S1", &[]).expect("FAILED").says(500, "no TSR came by");
    pair.link("", "");
    (0..12).for_each(|index| _ = hub.send(i2i(&format!("W{index}"), &[("SpokeSID", "S1")])).accepted());
    spoke.home.await_sql("SELECT count(*) FROM tasks WHERE correlation_id LIKE 'W%'", "12");
    drop(held);
    (0..12).for_each(|index| _ = hub.await_task(&format!("W{index}")).expect("SUCCESS"));
    hub.retry(&refused.text("correlationId")).expect("SUCCESS");
    spoke.assert_follows(hub, &[]);
}

#[test]
fn the_name_of_the_file_alone_decides_whether_a_pull_loads() {
    let pair = Pair::start();
    let Pair { hub, spoke } = &pair;
    // Stands in for a hub that words its TSR in another way.
    let reword = |change: &str| {
        hub.home.sql(&format!(
            "CREATE OR REPLACE FUNCTION reword() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {change}; RETURN NEW; END $$;
             CREATE OR REPLACE TRIGGER reword BEFORE UPDATE ON tasks FOR EACH ROW
             WHEN (NEW.state = 'succeeded' AND NEW.owner = 's1') EXECUTE FUNCTION reword()"
        ));
    };
    let pull = || {
        // The hub tells a caller that is already waiting from memory, so this one must come after the end.
        let (held, id) = (hub.home.hold("LOCK records"), format!("P{}", rand::random::<u32>()));
        spoke.send(i2i(&id, &[])).accepted();
        spoke.home.await_sql("SELECT count(*) FROM tasks WHERE state = 'waiting' AND parent_id IS NOT NULL", "1");
        drop(held);
        spoke.await_task(&id)
    };
    reword("NEW.report = '{\"reasons\": []}'");
    pull().expect("FAILED").says(500, "has no extractFileName");
    reword("NEW.report = regexp_replace(NEW.report, 'P[0-9]+_[^\"]*zip', 'NO_DATA')");
    pull().expect("NO_DATA");
    assert_eq!(spoke.home.keys("genericSMF"), "");
    reword("NEW.state = 'failed'; NEW.error = 'one feed failed'");
    pull().expect("SUCCESS").says(200, "one feed failed");
    spoke.assert_follows(hub, &[]);
}

#[test]
fn a_push_to_a_spoke_that_is_away_says_what_it_waits_for() {
    let Pair { hub, spoke } = Pair::start();
    drop(spoke);
    hub.send(i2i("AWAY", &[("SpokeSID", "S1")])).accepted();
    for status in ["in_progress", "retrying"] {
        let listed = || hub.home.must(&["tasks", "--id", "AWAY", "--status", status]);
        eventually("the fault to be listed", || {
            listed().contains("the request failed: Connection refused").then_some(())
        });
    }
}

#[test]
fn a_user_who_may_only_load_cannot_pull() {
    let pair = Pair::start();
    let loader = pair.hub.add_user("loader", "load");
    let mixed = service_of(&pair.hub, loader) + &code(&[("w_i2i_mixed_delivery", "YES")]);
    pair.link(&code(&[("w_i2i_spoke_user", "loader")]), &mixed);
    pair.spoke.pull(&[]).expect("FAILED").says(500, "the role load may not pull; that takes the role spoke");
    assert_eq!(pair.spoke.home.keys("genericEntity"), "");
}
