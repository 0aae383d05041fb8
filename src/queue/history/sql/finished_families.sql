-- The tasks of each family whose last member ended after $1 and by $2: of those whose head has not failed, and has.
WITH RECURSIVE upward AS (
    SELECT id, parent_id, state, finished_at FROM tasks WHERE finished_at > $1 AND finished_at <= $2
    UNION
    SELECT parent.*
    FROM upward, LATERAL (SELECT id, parent_id, state, finished_at FROM tasks WHERE id = upward.parent_id OFFSET 0) parent
), family AS (
    SELECT id AS head, state = 'failed' AS has_failed, id, finished_at FROM upward WHERE parent_id IS NULL
    UNION ALL
    SELECT head, has_failed, child.*
    FROM family, LATERAL (SELECT id, finished_at FROM tasks WHERE parent_id = family.id OFFSET 0) child
)
SELECT coalesce(array_agg(id) FILTER (WHERE NOT has_failed), '{}'), coalesce(array_agg(id) FILTER (WHERE has_failed), '{}')
FROM (SELECT *, max(coalesce(finished_at, 'infinity')) OVER (PARTITION BY head) AS last_end FROM family) member
WHERE last_end <= $2
