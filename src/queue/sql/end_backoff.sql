-- Ends the backoff of a task, and of all under it.
WITH RECURSIVE family AS (
    SELECT $1::bigint AS id
    UNION ALL
    SELECT child.id FROM family, LATERAL (SELECT id FROM tasks WHERE parent_id = family.id OFFSET 0) child
), hurried AS (
    UPDATE tasks SET due_at = now()
    WHERE id = ANY (ARRAY (SELECT id FROM family)) AND state = 'ready' AND error IS NOT NULL
    RETURNING id
)
INSERT INTO task_events (task_id, text) SELECT id, 'Retried by ' || $2 FROM hurried
