-- The batch that a new single row joins, and its next free seq. That is the batch whose key the row derives, unless
-- the fund's day is stored under one other batchKey: the next batch of that key must replace the row too.
SELECT home, coalesce((SELECT seq + 1 FROM records WHERE key = home AND feed = wanted.feed ORDER BY seq DESC LIMIT 1), 0), number
FROM unnest($1::text[], $2::text[], $3::text[], $4::date[], $5::text[], $6::text[])
     WITH ORDINALITY AS wanted(feed, key, entity_id, effective_date, source_name, security, number),
LATERAL (
    SELECT coalesce(
        (SELECT key FROM records WHERE key = wanted.key AND feed = wanted.feed AND NOT deleted LIMIT 1),
        (
            SELECT min(key || '') FROM records
            WHERE entity_id = wanted.entity_id AND feed = wanted.feed AND effective_date = wanted.effective_date
              AND source_name IS NOT DISTINCT FROM wanted.source_name AND NOT deleted
            HAVING min(key || '') = max(key || '')
        ),
        wanted.key
    ) COLLATE "C" AS home
    OFFSET 0
) chosen
