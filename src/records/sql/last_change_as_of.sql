-- The stamp of the feed's last change that was stored by $2, and when the feed last got a new key.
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
