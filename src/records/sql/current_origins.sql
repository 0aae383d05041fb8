-- Selects the columns and the origin of each row of the feed $3 that has one of these pairs of key and seq.
-- LIMIT 1 is a fence that keeps this a look-up for each row. Without it, a plan made on a small table reads the whole feed.
SELECT entity_id, effective_date, source_name, security, row_id, coalesce(restores, changed_at), number
FROM unnest($1::text[], $2::integer[]) WITH ORDINALITY AS wanted(key, seq, number),
LATERAL (SELECT * FROM records WHERE (key, feed, seq) = (wanted.key, $3, wanted.seq) LIMIT 1) stored
