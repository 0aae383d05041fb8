SELECT wanted, key, deleted
FROM unnest($1::text[]) AS wanted,
LATERAL (
    SELECT key, deleted
    FROM security_ids hint, LATERAL (SELECT * FROM records WHERE key = hint.security AND feed = $2 LIMIT 1) security
    WHERE hint.id = wanted AND wanted = ANY (identifiers)
    LIMIT 1000
) found
