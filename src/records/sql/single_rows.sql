-- Selects the stored rows that each single row may mean: those with its security, entity and day. If it lacks one of
-- those, they are the rows with its security in the batch whose key it derives.
-- Each OFFSET 0 keeps the outer test of the feed out of its subquery, so that the first uses records_by_security and
-- the second the primary key. With that test, the first could read the entity's whole day through records_by_entity.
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
