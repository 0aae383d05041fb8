-- Makes the task $1 wait for the tasks $2. It writes to their rows, which orders it against their finishing: either
-- they see this watcher, or this statement sees them finished.
WITH watched AS (
    UPDATE tasks SET watchers = array_append(watchers, $1) WHERE id = ANY ($2) AND finished_at IS NULL RETURNING id
)
UPDATE tasks
SET awaited = count,
    state = CASE WHEN count = 0 THEN 'ready' ELSE 'waiting' END,
    due_at = CASE WHEN count = 0 THEN now() ELSE 'infinity' END
FROM (SELECT count(*) FROM watched) unfinished
WHERE id = $1
