SELECT entity_id, effective_date, source_name, security, row_id, seq, deleted, number
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS wanted(key, feed, number),
LATERAL (SELECT * FROM records WHERE key = wanted.key AND feed = wanted.feed OFFSET 0) member
