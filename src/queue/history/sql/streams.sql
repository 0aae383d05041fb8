-- Returns the state of each of the streams $1, and then of any other that has tasks or is paused. MATERIALIZED has the
-- tasks counted once, and not for each stream.
WITH open AS MATERIALIZED (
    SELECT stream, count(*) AS depth, count(*) FILTER (WHERE state = 'running') AS running,
           count(*) FILTER (WHERE error IS NOT NULL) AS retrying, min(id) AS first
    FROM open_tasks
    GROUP BY stream
)
SELECT name, paused_by, paused_at, coalesce(depth, 0) AS depth, coalesce(running, 0) AS running,
       coalesce(retrying, 0) AS retrying, oldest.correlation_id AS oldest_id, oldest.accepted_at AS oldest_at
FROM (
    SELECT name COLLATE "C" FROM unnest($1::text[]) AS name UNION SELECT stream FROM open UNION SELECT name FROM paused_streams
) known(name)
LEFT JOIN paused_streams USING (name)
LEFT JOIN open ON stream = name
-- LIMIT 1 keeps this a look-up by key. As a join, it may read all tasks.
LEFT JOIN LATERAL (SELECT correlation_id, accepted_at FROM tasks WHERE id = first LIMIT 1) oldest ON true
ORDER BY array_position($1::text[], name), name
