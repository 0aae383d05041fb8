-- Writing to the awaited rows orders this against their finishing: either they see us, or we see them finished.
WITH watched AS (
    UPDATE tasks SET watchers = array_append(watchers, $1) WHERE id = ANY ($2) AND finished_at IS NULL RETURNING id
)
UPDATE tasks
SET awaited = count,
    state = CASE WHEN count = 0 THEN 'ready' ELSE 'waiting' END,
    due_at = CASE WHEN count = 0 THEN now() ELSE 'infinity' END
FROM (SELECT count(*) FROM watched) unfinished
WHERE id = $1
