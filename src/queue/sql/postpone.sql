-- Puts the task $1 into the state $2, to be due in $3 seconds. If a fault is the cause, $4 is its text, and the attempt
-- counts as failed.
WITH noted AS (
    INSERT INTO task_events (task_id, is_fault, text) SELECT $1, true, 'An attempt failed: ' || $4::text WHERE $4 IS NOT NULL
)
UPDATE tasks
SET state = $2, due_at = clock_timestamp() + make_interval(secs => $3),
    failures = failures + ($4::text IS NOT NULL)::integer, error = coalesce($4, error)
WHERE id = $1 AND finished_at IS NULL
