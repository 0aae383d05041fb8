-- Selects the rows under each pair of key and feed.
-- OFFSET 0 keeps this a look-up for each key. Without it, a plan made on a small table reads the whole primary key.
SELECT entity_id, effective_date, source_name, security, row_id, seq, deleted, number
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS wanted(key, feed, number),
LATERAL (SELECT * FROM records WHERE key = wanted.key AND feed = wanted.feed OFFSET 0) member
