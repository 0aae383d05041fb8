-- Shows the task $1 as running since $2, with the activity $3. Other nodes leave it alone for $4 seconds, even if the
-- lane's lock is free.
UPDATE tasks
SET state = 'running', started_at = coalesce(started_at, $2), activity = $3, due_at = now() + make_interval(secs => $4)
WHERE id = $1 AND finished_at IS NULL AND admitted_turn IS NULL
