-- Deletes some journal rows of the feed $1 that were written before $2, by loads that come before the order $3.
DELETE FROM journal
WHERE ctid = ANY (ARRAY (
    SELECT ctid
    FROM (SELECT ctid, written_at FROM journal WHERE feed = $1 AND last_order < $3 ORDER BY last_order LIMIT 500) earliest
    WHERE written_at < $2
))
