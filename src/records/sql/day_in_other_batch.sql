-- Returns a row if the day of a single row is stored under another batchKey than the one that the row derives.
SELECT
FROM unnest($1::text[], $2::text[], $3::text[], $4::date[], $5::text[], $6::text[])
     AS wanted(feed, key, entity_id, effective_date, source_name, security),
LATERAL (
    SELECT FROM records
    WHERE entity_id = wanted.entity_id AND feed = wanted.feed AND effective_date = wanted.effective_date
      AND source_name IS NOT DISTINCT FROM wanted.source_name AND NOT deleted AND key <> wanted.key
    LIMIT 1
) other
