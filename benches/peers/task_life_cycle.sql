-- One task, a row at a time, with no HTTP, XML or zip. The record and the result commit together.
\set key random(1, 1000000000000000)
INSERT INTO peer_tasks (correlation_id, payload) VALUES ('L' || :key::bigint, repeat('x', 600));
WITH claimed AS (
    UPDATE peer_tasks SET state = 'running'
    WHERE id = (SELECT id FROM peer_tasks WHERE state = 'ready' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id
)
SELECT coalesce(max(id), 0) AS task FROM claimed \gset
WITH stored AS (
    INSERT INTO peer_records VALUES ('S' || :key::bigint, repeat('x', 700))
    ON CONFLICT (key) DO UPDATE SET body = excluded.body
)
UPDATE peer_tasks SET state = 'done', result = 'SUCCESS' WHERE id = :task;
