-- The rows that single rows may mean: those of their security, entity and day, or else all of the batch that they derive.
SELECT found.entity_id, found.effective_date, found.source_name, found.security, row_id, seq, deleted, found.key, number
FROM unnest($1::text[], $2::text[], $3::text[], $4::date[], $5::text[], $6::text[])
     WITH ORDINALITY AS wanted(feed, key, entity_id, effective_date, source_name, security, number),
LATERAL (
    (
        SELECT * FROM records
        WHERE security = wanted.security AND effective_date = wanted.effective_date AND entity_id = wanted.entity_id
        OFFSET 0
    )
    UNION ALL
    (
        SELECT * FROM records
        WHERE num_nulls(wanted.security, wanted.effective_date, wanted.entity_id) > 0
          AND key = wanted.key AND feed = wanted.feed AND security IS NOT DISTINCT FROM wanted.security
        OFFSET 0
    )
) found
WHERE found.feed = wanted.feed
