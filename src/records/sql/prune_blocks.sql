-- Empties the blocks after $2 and up to $3, the last of which was stored at $4. $5 and $6: the older data in them.
WITH emptied AS (
    UPDATE version_blocks SET body = NULL WHERE feed = $1 AND changed_at > $2 AND changed_at <= $3
), unindexed AS (
    DELETE FROM older_versions
    WHERE ctid = ANY (ARRAY (
        SELECT found.ctid
        FROM unnest($5::text[], $6::bigint[]) AS older(key, digest),
        LATERAL (SELECT ctid FROM older_versions WHERE (key, feed, digest) = (older.key, $1, older.digest) OFFSET 0) found
    ))
)
UPDATE feed_states SET pruned_until = $3, versions_since = $4 WHERE feed = $1
