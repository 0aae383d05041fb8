-- Finished loads, evenly over six days. A hundred each have failed, have another stream, and have another kind of id.
INSERT INTO tasks (
    id, turn, accepted_at, started_at, finished_at, from_client, follows_parent, state, correlation_id, entry_stream,
    stream, owner, error, report
)
SELECT n, n, at, at, at + interval '20 ms', true, false, CASE WHEN place = 10 THEN 'failed' ELSE 'succeeded' END,
       CASE WHEN place = 20 THEN 'POSITIONS_' ELSE 'L' END || lpad(n::text, 9, '0'), 'eagle_ml-2-0_default_cm_control_message',
       CASE WHEN place = 30 THEN 'eagle_ml-2-0_default_cm_ndfa' ELSE 'eagle_ml-2-0_default_cm_execwkfl' END, 'admin',
       CASE WHEN place = 10 THEN 'load.zip did not arrive' END,
       '{"reasons":[],"loadDetails":{"uri":"file://load.zip","eagleStatId":1,"taskName":"load","files":' ||
       '[{"fileName":"load.xml","type":"REFERENCE","failedRecords":0,"totalRecords":1}]}}'
FROM generate_series(1, :tasks) AS n,
     LATERAL (SELECT n % (:tasks / 100) AS place, now() - interval '6 days 1 minute' + interval '6 days' * (n::float / :tasks) AS at) task;
INSERT INTO task_inputs (task_id, job) SELECT n, '{"load":{"input":{"name":"load.zip"}}}' FROM generate_series(1, :tasks) AS n;
SELECT setval('task_numbers', :tasks);
