UPDATE records
SET deleted = true, changed_at = (SELECT tick_record_clock()), body = format('<%1$s></%1$s>', feed)
WHERE ctid = ANY (ARRAY (
    SELECT DISTINCT cut.ctid
    FROM unnest($1::text[], $2::text[], $3::integer[], $4::text[]) AS batch(key, feed, first, security),
    LATERAL (
        SELECT ctid FROM records
        WHERE key = batch.key AND feed = batch.feed AND seq >= batch.first AND NOT deleted
          AND (batch.security IS NULL OR security = batch.security)
        OFFSET 0
    ) cut
    LIMIT $5
))
