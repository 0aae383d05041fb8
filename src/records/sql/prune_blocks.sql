-- Empties the blocks of the feed $1 after the stamp $2 and up to $3. The last of them was stored at $4.
-- $5 and $6 are the keys and digests of the older data in those blocks.
-- OFFSET 0 keeps the search in older_versions a look-up for each key, and not a join that reads the whole table.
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
