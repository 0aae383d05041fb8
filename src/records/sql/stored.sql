SELECT place, ctid::text, body, deleted, security, security_alias
FROM unnest($1::text[], $2::text[], $3::integer[]) WITH ORDINALITY AS wanted(key, feed, seq, place),
LATERAL (SELECT ctid, * FROM records WHERE (key, feed, seq) = (wanted.key, wanted.feed, wanted.seq) LIMIT 1) stored
