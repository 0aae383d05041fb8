-- Deletes the rows $1, which are about to be written again, and stores the blocks of versions.
-- Also reserves $2 security aliases, and returns the number before the first of them.
WITH replaced AS (
    DELETE FROM records WHERE ctid = ANY ($1::text[]::tid[])
), blocks AS (
    INSERT INTO version_blocks (
        stored_at, changed_at, oldest_replaced, task_id, load_order, kept_versions, feed, correlation_id, file_name, sender, body
    )
    SELECT $3, * FROM unnest(
        $4::timestamptz[], $5::timestamptz[], $6::bigint[], $7::bigint[], $8::integer[],
        $9::text[], $10::text[], $11::text[], $12::text[], $13::bytea[]
    )
)
SELECT CASE WHEN $2 > 0 THEN setval('security_aliases', nextval('security_aliases') + $2 - 1) - $2 ELSE 0 END
