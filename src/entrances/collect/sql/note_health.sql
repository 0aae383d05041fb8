-- Notes how the node $2 has fared with a poll of the stream $1. $3 is its problem, if it had one.
UPDATE collecting_streams
SET error = $3,
    last_success = CASE WHEN $3 IS NULL THEN now() ELSE last_success END,
    failing_since = CASE WHEN $3 IS NOT NULL THEN coalesce(failing_since, now()) END
WHERE stream = $1 AND node = $2
