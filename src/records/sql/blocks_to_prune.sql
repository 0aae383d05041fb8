-- Selects the next blocks of the feed $1 after the stamp $2 that were stored before $3, up to about a megabyte.
SELECT changed_at, stored_at, body
FROM (
    SELECT *, sum(octet_length(body)) OVER (ORDER BY changed_at) - octet_length(body) AS bytes_before
    FROM (SELECT * FROM version_blocks WHERE feed = $1 AND changed_at > $2 ORDER BY changed_at LIMIT 2000) next
) counted
WHERE stored_at < $3 AND bytes_before < 1000000
ORDER BY changed_at
