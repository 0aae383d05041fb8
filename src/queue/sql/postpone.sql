-- $2: the state. $3: the delay in seconds. $4: the fault that caused it, if any.
WITH noted AS (
    INSERT INTO task_events (task_id, is_fault, text) SELECT $1, true, 'An attempt failed: ' || $4::text WHERE $4 IS NOT NULL
)
UPDATE tasks
SET state = $2, due_at = clock_timestamp() + make_interval(secs => $3),
    failures = failures + ($4::text IS NOT NULL)::integer, error = coalesce($4, error)
WHERE id = $1 AND finished_at IS NULL
