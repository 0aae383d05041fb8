-- Ends the backoff of the task $1 and of all tasks under it, on behalf of the user $2.
WITH RECURSIVE family AS (
    SELECT $1::bigint AS id
    UNION ALL
    -- OFFSET 0 keeps this a look-up by parent. As a join, it may read all children in the table.
    SELECT child.id FROM family, LATERAL (SELECT id FROM tasks WHERE parent_id = family.id OFFSET 0) child
), made_due AS (
    UPDATE tasks SET due_at = now()
    WHERE id = ANY (ARRAY (SELECT id FROM family)) AND state = 'ready' AND error IS NOT NULL
    RETURNING id
)
INSERT INTO task_events (task_id, text) SELECT id, 'Retried by ' || $2 FROM made_due
