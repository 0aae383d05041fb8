-- Deletes the batches below each type's floor, and returns the floors. The floor is the position of the slowest job. It
-- moves further up past the batches that are older than $1 seconds, or more than $2 bytes behind the head.
WITH floors AS (
    SELECT id, messages, bytes, greatest(slowest, (
        SELECT max(end_message)
        FROM (SELECT end_message, end_byte, stored_at FROM producer_batches
              WHERE type_id = types.id AND end_message > slowest ORDER BY end_message LIMIT 5000) oldest
        WHERE stored_at < now() - make_interval(secs => $1) OR end_byte <= bytes - $2
    )) AS floor
    FROM producer_types types,
         LATERAL (SELECT coalesce(min(position), messages) AS slowest FROM producer_jobs WHERE type_id = types.id) jobs
), deleted AS (
    DELETE FROM producer_batches
    WHERE ctid = ANY (ARRAY(
        SELECT passed.ctid
        FROM floors, LATERAL (SELECT ctid FROM producer_batches WHERE type_id = floors.id AND end_message <= floor LIMIT 10000) passed
    ))
)
SELECT * FROM floors
