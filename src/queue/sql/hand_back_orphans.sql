-- Makes the tasks ready that the runner $1 has claimed and does not run. $2: the tasks that it runs.
-- Gives whether some are left, because a session that has fallen silent still locks them.
WITH orphans AS MATERIALIZED (
    SELECT id FROM tasks
    WHERE finished_at IS NULL AND turn IS NULL AND state = 'running' AND claimed_by = $1 AND id <> ALL ($2)
), handed_back AS (
    UPDATE tasks SET state = 'ready', due_at = now()
    WHERE id = ANY (ARRAY (
        SELECT id FROM tasks
        WHERE id = ANY (ARRAY (SELECT id FROM orphans)) AND state = 'running' AND claimed_by = $1
        FOR UPDATE SKIP LOCKED
    ))
    RETURNING id
)
SELECT (SELECT count(*) FROM orphans) > (SELECT count(*) FROM handed_back)
