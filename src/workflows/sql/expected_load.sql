-- The best of the loads with a name like $1 that have ended since $2: one that succeeded, and that by $3.
SELECT correlation_id, state, finished_at
FROM (SELECT * FROM tasks WHERE finished_at >= $2 AND turn IS NOT NULL AND stream <> 'eaglegate_undo' OFFSET 0) load,
     LATERAL (SELECT job::json #>> '{load,input,name}' AS name FROM task_inputs WHERE task_id = load.id LIMIT 1) input
WHERE correlation_id ILIKE $1 OR name ILIKE $1 OR name ILIKE '%/' || $1 OR name ILIKE $1 || '.base64'
ORDER BY state = 'succeeded' DESC, finished_at <= $3 DESC, finished_at DESC
LIMIT 1
