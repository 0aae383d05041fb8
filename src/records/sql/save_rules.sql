WITH undefined AS (
    UPDATE feed_states SET rules = NULL WHERE feed >= '' AND feed <> ALL ($1)
), defined AS (
    INSERT INTO feed_states (feed, rules) SELECT * FROM unnest($1::text[], $2::jsonb[])
    ON CONFLICT (feed) DO UPDATE SET rules = excluded.rules
)
UPDATE record_store SET rules = $3 WHERE only_row
