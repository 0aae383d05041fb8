-- Stores the rules $2 of the feeds $1 and their hash $3, and clears the rules of all other feeds.
WITH undefined AS (
    UPDATE feed_states SET rules = NULL WHERE feed <> ALL ($1)
), defined AS (
    INSERT INTO feed_states (feed, rules) SELECT * FROM unnest($1::text[], $2::jsonb[])
    ON CONFLICT (feed) DO UPDATE SET rules = excluded.rules
)
UPDATE record_store SET rules = $3 WHERE only_row
