-- An id without a type ends in ^, and fits a primary id of any type.
SELECT id, key, deleted
FROM unnest($1::text[]) AS id,
LATERAL (
    SELECT key, deleted FROM records
    WHERE key BETWEEN id AND CASE WHEN id LIKE '%^' THEN id || '~' ELSE id END AND feed = $2
    UNION
    SELECT key, deleted FROM records WHERE identifiers @> ARRAY[id]
    LIMIT 1000
) found
