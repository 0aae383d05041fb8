-- Selects the stamp of the last change of the feed $1 that had been stored at $2, and when the feed was last rekeyed.
SELECT greatest(
    (
        SELECT changed_at FROM version_blocks WHERE feed = $1 AND changed_at <= $2 AND stored_at <= $2
        ORDER BY changed_at DESC LIMIT 1
    ),
    (SELECT pruned_until FROM feed_states WHERE feed = $1),
    versions_since
), (SELECT rekeyed_at FROM feed_states WHERE feed = $1)
FROM record_store
WHERE only_row
