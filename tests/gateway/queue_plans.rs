//! A connection plans each statement of the queue once. Whatever the task table held at that time, the statement must
//! not read all of it, nor all of its backlog, once it is large.

use eaglegate::platform::database::Database;
use eaglegate::platform::home::Home;
use serde_json::Value;
use sqlx::{AssertSqlSafe, PgConnection};

/// The large table has at least 2,000 rows in each index that a bad plan might read through.
const MAX_ROWS: f64 = 1_000.0;

/// The tasks up to 20,000 have finished, and every tenth of them has failed. Another 10,000 are ready.
/// The odd ones are in the lane, and every fourth is a child of the task before it.
const FILL: &str = "
    INSERT INTO tasks (
        id, parent_id, turn, finished_at, state, from_client, follows_parent, correlation_id, entry_stream, stream, owner
    )
    SELECT n, CASE WHEN n % 4 = 0 THEN n - 1 END, CASE WHEN n % 2 = 1 THEN n END,
           CASE WHEN n <= 20000 THEN timestamptz '2020-01-01Z' + n * interval '1 second' END,
           CASE WHEN n > 20000 THEN 'ready' WHEN n % 10 = 1 THEN 'failed' ELSE 'succeeded' END,
           n % 4 <> 0, false, 'T' || n, 's', 's', 'admin'
    FROM generate_series(1, 30000) n;
    INSERT INTO task_inputs (task_id, job, payload_file) SELECT id, '', 'file' || id FROM tasks;
    INSERT INTO task_keys SELECT 'key' || id, id FROM tasks;
    UPDATE tasks SET state = 'running', attempt = 1 WHERE id IN (29002, 29006);
    SELECT setval('task_numbers', 30000)";

/// A file under `src/queue/`, its text, and arguments that concern only a few tasks.
macro_rules! statements {
    ($($file:literal: $arguments:literal,)*) => {
        [$(($file, include_str!(concat!("../../src/queue/", $file, ".sql")), $arguments)),*]
    };
}

const STATEMENTS: &[(&str, &str, &str)] = &statements! {
    "sql/await": "29002, '{29003, 29004}'",
    "sql/claim": "'{s}', '{f}', '{8}', 10, '2020-01-01Z', 1, true, '{}'",
    "sql/end_backoff": "29003, 'admin'",
    "sql/finish": "'{29001, 29002}', '{succeeded, failed}', '{a, NULL}', '{NULL, b}'",
    "sql/line_up": "'{29002, 29006}'",
    "sql/lock_held": "'{29002, 29006}', '{1, 1}'",
    "sql/lock_to_cancel": "29003",
    "sql/min_due_time": "'{s}'",
    "sql/park": "'{s}'",
    "sql/postpone": "29002, 'ready', 1, 'a fault'",
    "sql/release_watchers": "'{29002}', '{29003}'",
    "sql/renew": "'{29002, 29006}', '{1, 1}', 10, '{a, b}'",
    "sql/retry": "19011, 'admin', false",
    "sql/save_progress": "29002, 1, '{}'",
    "sql/wait": "'{29003}', '{a}', '{NULL}', '{NULL}'",
    "sql/wake": "'{29002}'",
    "sql/watch_children": "'{29004, NULL}'",
    "lane/sql/footprint_groups": "",
    "lane/sql/hold_or_admit": "'{29001, 29003}', '{*, *}', '{t, f}'",
    "lane/sql/min_open_turn": "0, 30000",
    "lane/sql/next_in_lane": "16, 25000, '{*}'",
    "lane/sql/next_to_scan": "",
    "lane/sql/show_running": "29001, now(), 'busy', 2",
    "history/sql/advance_cursor": "'tally', now(), 50",
    "history/sql/drop_history": "'{19011, 19012}', '2020-01-01Z', '2020-01-02Z'",
    "history/sql/drop_ids": "'{19011, 19012}'",
    "history/sql/drop_payloads": "'{19011, 19012}'",
    "history/sql/family": "19011",
    "history/sql/finished_after": "'2020-01-01 03:00Z', 0, now()",
    "history/sql/finished_families": "'2020-01-01 03:00Z', '2020-01-01 03:01Z'",
    "history/sql/finished_in_lane": "'2020-01-01 03:00Z', '2020-01-01 03:01Z', 0",
    "history/sql/forbid_retry": "'{19011, 19012}'",
    "history/sql/tally": "'2020-01-01 03:00Z', '2020-01-01 03:01Z', '{60}', 's'",
    "history/sql/unowned_payload_files": "'{file29000, other}'",
    // This comes last, because even an insert that is rolled back leaves the table with a page.
    "sql/insert": "'{NULL}', '{t}', '{t}', '{NEW}', '{b}', '{r}', '{o}', '{s}', '{s}', '{j}', '{r}', '{p}', '{NULL}', '{f}', '{f}'",
};

#[tokio::test]
async fn statements_read_few_rows_whether_planned_on_an_empty_or_a_large_table() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(Some(folder.path().into())).unwrap();
    home.create().unwrap();
    let database = Database::open(&home, None).await.unwrap();
    let db = &mut database.pool(1).acquire().await.unwrap().detach();
    for table in ["tasks", "task_inputs", "task_keys"] {
        // An automatic analysis would have the statements planned again.
        execute(db, &format!("ALTER TABLE {table} SET (autovacuum_enabled = false)")).await;
    }
    for (index, (_, statement, _)) in STATEMENTS.iter().enumerate() {
        execute(db, &format!("PREPARE statement_{index} AS {statement}")).await;
    }

    // The planner takes a table for empty only once it has been vacuumed.
    execute(db, "VACUUM ANALYZE").await;
    assert_few_rows(db, "the table is empty").await;
    execute(db, FILL).await;
    assert_few_rows(db, "it was planned on the empty table").await;
    execute(db, "ANALYZE").await;
    assert_few_rows(db, "it was planned on the large table").await;
}

async fn execute(db: &mut PgConnection, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(db).await.unwrap_or_else(|error| panic!("{error}: {sql}"));
}

async fn assert_few_rows(db: &mut PgConnection, when: &str) {
    let mut problems = Vec::new();
    for (index, (file, _, arguments)) in STATEMENTS.iter().enumerate() {
        let arguments = if arguments.is_empty() { String::new() } else { format!("({arguments})") };
        let explain = format!("EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE statement_{index}{arguments}");
        execute(db, "BEGIN").await;
        let plans: Value = sqlx::query_scalar(AssertSqlSafe(explain)).fetch_one(&mut *db).await.expect(file);
        execute(db, "ROLLBACK").await;
        let rows = most_rows(&plans[0]["Plan"]);
        if rows > MAX_ROWS {
            problems.push(format!("{file}.sql reads {rows} rows when {when}: {plans}"));
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n\n"));
}

/// The largest number of rows that any one node of a plan has handled.
fn most_rows(node: &Value) -> f64 {
    let count = |name: &str| node[name].as_f64().unwrap_or(0.0);
    let own = (count("Actual Rows") + count("Rows Removed by Filter")) * node["Actual Loops"].as_f64().unwrap();
    node["Plans"].as_array().into_iter().flatten().map(most_rows).fold(own, f64::max)
}
