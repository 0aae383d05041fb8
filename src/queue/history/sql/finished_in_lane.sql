-- Returns the lane's tasks that finished at $1 or later, and that precede the one with the end $2 and the id $3.
SELECT id, correlation_id, stream, state, finished_at, job
FROM tasks,
     -- LIMIT 1 keeps this a look-up by key. As a join, it may read all inputs.
     LATERAL (SELECT job FROM task_inputs WHERE task_id = id LIMIT 1) input
WHERE finished_at >= $1 AND (finished_at, id) < ($2, $3) AND turn IS NOT NULL
ORDER BY finished_at DESC, id DESC
LIMIT 2000
