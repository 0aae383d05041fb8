-- Finds the families whose last member finished after $1 and by $2. Returns two arrays of their members: one for the
-- families whose topmost task has not failed, and one for the others.
WITH RECURSIVE upward AS (
    SELECT id, parent_id, state, finished_at FROM tasks WHERE finished_at > $1 AND finished_at <= $2
    UNION
    SELECT parent.*
    -- OFFSET 0 keeps this a look-up by key. As a join, it may read all tasks.
    FROM upward, LATERAL (SELECT id, parent_id, state, finished_at FROM tasks WHERE id = upward.parent_id OFFSET 0) parent
), family AS (
    SELECT id AS head, state = 'failed' AS has_failed, id, finished_at FROM upward WHERE parent_id IS NULL
    UNION ALL
    SELECT head, has_failed, child.*
    -- OFFSET 0 keeps this a look-up by parent. As a join, it may read all children in the table.
    FROM family, LATERAL (SELECT id, finished_at FROM tasks WHERE parent_id = family.id OFFSET 0) child
)
SELECT coalesce(array_agg(id) FILTER (WHERE NOT has_failed), '{}'), coalesce(array_agg(id) FILTER (WHERE has_failed), '{}')
FROM (SELECT *, max(coalesce(finished_at, 'infinity')) OVER (PARTITION BY head) AS last_end FROM family) member
WHERE last_end <= $2
