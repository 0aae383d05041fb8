-- A task and all that it waits for, as far as they are unfinished. Children come first, as when one of them ends.
WITH RECURSIVE family AS (
    SELECT id FROM tasks WHERE id = $1 AND num_nulls(finished_at) = 1
    UNION ALL
    SELECT child.id
    FROM family, LATERAL (SELECT id FROM tasks WHERE parent_id = family.id AND NOT follows_parent OFFSET 0) child
)
SELECT id, parent_id, correlation_id, business_task_id, reply_to, owner, from_client, stream, attempt, failures, accepted_at,
       now() AS now, turn, first_turn, is_large, progress, NULL AS report, '' AS job, NULL::bytea AS payload, NULL AS payload_file
FROM tasks
WHERE id = ANY (ARRAY (SELECT id FROM family)) AND num_nulls(finished_at) = 1
ORDER BY id + 0 DESC
FOR UPDATE
