SELECT entity_id, effective_date, source_name, security, row_id, coalesce(restores, changed_at), number
FROM unnest($1::text[], $2::integer[]) WITH ORDINALITY AS wanted(key, seq, number),
LATERAL (SELECT * FROM records WHERE (key, feed, seq) = (wanted.key, $3, wanted.seq) LIMIT 1) stored
