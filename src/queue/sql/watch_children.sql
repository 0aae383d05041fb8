-- Makes the parents of the tasks $1 their watchers, and returns those of the tasks that have not finished.
--
-- Writing to the rows orders this against their finishing: either they see their watcher, or this statement sees them
-- finished. A locked task may be finishing, so it counts as finished. To wait for its lock could deadlock.
UPDATE tasks SET watchers = array_append(array_remove(watchers, parent_id), parent_id)
WHERE id = ANY (ARRAY (
    -- `num_nulls` means IS NULL, and keeps the planner from reading an index of all unfinished tasks.
    SELECT id FROM tasks WHERE id = ANY ($1) AND num_nulls(finished_at) = 1 FOR UPDATE SKIP LOCKED
))
RETURNING id
