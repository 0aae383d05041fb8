-- Appends $4 messages of $5 bytes to the backlog of the type $1, and stores their body $6 if the type has a job. $7 and
-- $8 are the position of the last task, for the source `tasks`.
--
-- The lock on the type's row makes batches commit in the order of their positions.
WITH wanted AS (
    SELECT EXISTS (SELECT FROM producer_jobs WHERE type_id = $1) AS is_wanted
), head AS (
    -- $2 and $3 are the leader's own head, which is ahead if it has passed batches on without storing them.
    UPDATE producer_types
    SET messages = greatest(messages, $2) + $4, bytes = greatest(bytes, $3) + $5,
        discarded = discarded + CASE WHEN is_wanted THEN 0 ELSE $4 END,
        last_task_end = coalesce($7, now()), last_task_id = coalesce($8, 0::bigint)
    FROM wanted
    WHERE id = $1
    RETURNING messages, bytes
), stored AS (
    INSERT INTO producer_batches (type_id, end_message, end_byte, body)
    SELECT $1, messages, bytes, $6::bytea FROM head, wanted WHERE is_wanted AND $6 IS NOT NULL
)
SELECT messages, bytes FROM head
