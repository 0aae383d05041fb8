WITH RECURSIVE family AS (
    SELECT * FROM tasks WHERE id = $1
    UNION ALL
    SELECT child.* FROM family, LATERAL (SELECT * FROM tasks WHERE parent_id = family.id OFFSET 0) child
)
SELECT * FROM family
