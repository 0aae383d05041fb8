-- Hands back the tasks that the runner $1 has claimed but is not running. $2 lists the tasks that it is running.
-- Returns whether some are left, because a session that has gone silent still locks them.
WITH orphans AS (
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
