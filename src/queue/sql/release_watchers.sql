-- Counts down what the watchers $1 wait for, and makes those ready that wait for nothing more. $2 lists the tasks that
-- have finished. A watcher appears in $1 once for each of them that it waited for.
WITH forgotten AS (
    UPDATE tasks SET watchers = NULL WHERE id = ANY ($2) AND watchers IS NOT NULL
)
UPDATE tasks
SET awaited = greatest(awaited - ended.count, 0),
    state = CASE WHEN awaited <= ended.count THEN 'ready' ELSE state END,
    due_at = CASE WHEN awaited <= ended.count THEN now() ELSE due_at END
FROM (SELECT id, count(*)::integer FROM unnest($1::bigint[]) AS id GROUP BY id) ended
-- The watchers are locked in the order of their ids, so that two batches that share them cannot deadlock.
WHERE tasks.id = ANY (ARRAY (SELECT id FROM tasks WHERE id = ANY ($1) AND state = 'waiting' ORDER BY id + 0 FOR UPDATE))
  AND tasks.id = ended.id
