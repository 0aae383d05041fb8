-- Finds the securities that have one of the ids $1 beside their key. A row of security_ids may be out of date, so it is
-- checked against the security's identifiers.
-- LIMIT 1 is a fence that keeps this a look-up by key. Without it, a plan made on empty tables reads all securities.
SELECT wanted, key, deleted
FROM unnest($1::text[]) AS wanted,
LATERAL (
    SELECT key, deleted
    FROM security_ids hint, LATERAL (SELECT * FROM records WHERE key = hint.security AND feed = $2 LIMIT 1) security
    WHERE hint.id = wanted AND wanted = ANY (identifiers)
    LIMIT 1000
) found
