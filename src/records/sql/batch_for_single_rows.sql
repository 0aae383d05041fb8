-- Finds the batch that each new single row joins, and that batch's next free seq. It is the batch with the key that the
-- row derives. But if the entity's day is stored under exactly one other batchKey, the row joins that batch, so that the
-- next batch with that key replaces the row too.
SELECT batch_key,
       coalesce((SELECT seq + 1 FROM records WHERE key = batch_key AND feed = wanted.feed ORDER BY seq DESC LIMIT 1), 0),
       number
FROM unnest($1::text[], $2::text[], $3::text[], $4::date[], $5::text[], $6::text[])
     WITH ORDINALITY AS wanted(feed, key, entity_id, effective_date, source_name, security, number),
LATERAL (
    SELECT coalesce(
        (SELECT key FROM records WHERE key = wanted.key AND feed = wanted.feed AND NOT deleted LIMIT 1),
        (
            SELECT min(key)
            FROM (
                SELECT key FROM records
                WHERE entity_id = wanted.entity_id AND feed = wanted.feed AND effective_date = wanted.effective_date
                  AND source_name IS NOT DISTINCT FROM wanted.source_name AND NOT deleted
                -- Keeps Postgres from finding min and max by walking the primary key until a row matches.
                OFFSET 0
            ) same_day
            HAVING min(key) = max(key)
        ),
        wanted.key
    ) COLLATE "C" AS batch_key
    -- Keeps Postgres from computing batch_key again for each use.
    OFFSET 0
) chosen
