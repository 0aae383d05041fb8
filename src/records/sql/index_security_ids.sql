-- Adds the ids of the next securities that have changed to security_ids. It updates no row when none is left.
WITH changed AS (
    SELECT key, identifiers, changed_at FROM records
    WHERE feed = $1 AND changed_at > (SELECT indexed_until FROM security_ids_mark)
    ORDER BY changed_at
    FETCH FIRST 20000 ROWS WITH TIES
), indexed AS (
    INSERT INTO security_ids SELECT unnest(identifiers), key FROM changed ORDER BY 1 ON CONFLICT DO NOTHING
)
UPDATE security_ids_mark SET indexed_until = last FROM (SELECT max(changed_at) FROM changed) slice(last)
WHERE indexed_until < last
