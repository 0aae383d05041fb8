-- Returns the task $1 and all tasks under it.
WITH RECURSIVE family AS (
    SELECT * FROM tasks WHERE id = $1
    UNION ALL
    -- OFFSET 0 keeps this a look-up by parent. As a join, it may read all children in the table.
    SELECT child.* FROM family, LATERAL (SELECT * FROM tasks WHERE parent_id = family.id OFFSET 0) child
)
SELECT * FROM family
