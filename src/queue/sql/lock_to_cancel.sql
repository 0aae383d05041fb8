-- Locks the task $1 and all tasks that it waits for, as far as they are unfinished. Children are locked before their
-- parents, as when a child finishes, so that the two cannot deadlock.
WITH RECURSIVE family AS (
    SELECT id FROM tasks WHERE id = $1 AND finished_at IS NULL
    UNION ALL
    SELECT child.id
    -- OFFSET 0 keeps this a look-up by parent. As a join, it may read all children in the table.
    FROM family, LATERAL (SELECT id FROM tasks WHERE parent_id = family.id AND NOT follows_parent OFFSET 0) child
)
SELECT id, parent_id, correlation_id, business_task_id, reply_to, owner, from_client, stream, attempt, failures, accepted_at,
       now() AS now, turn, first_turn, is_large, progress, NULL AS report, '' AS job, NULL::bytea AS payload, NULL AS payload_file
FROM tasks
WHERE id = ANY (ARRAY (SELECT id FROM family)) AND finished_at IS NULL
-- `+ 0` keeps the planner from choosing a scan of the primary key for its order.
ORDER BY id + 0 DESC
FOR UPDATE
