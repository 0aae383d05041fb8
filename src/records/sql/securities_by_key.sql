-- Finds the securities whose key is one of the ids $1. $2 is the feed of the securities.
SELECT key, key, deleted FROM records WHERE key = ANY ($1) AND feed = $2
UNION ALL
-- An id without a type ends in ^, and matches a primary id of any type.
SELECT wanted, key, deleted
FROM unnest($1::text[]) AS wanted,
LATERAL (SELECT DISTINCT unnest(ARRAY[wanted, upper(wanted COLLATE "C")]) COLLATE "C" AS spelled) spelling,
LATERAL (SELECT key, deleted FROM records WHERE key > spelled AND key <= spelled || '~' AND feed = $2 LIMIT 1000) found
WHERE wanted LIKE '%^' AND (spelled = wanted OR key ~ '\^(CUSIP|ISIN|SEDOL)$')
