-- Deletes some tombstones of the feed $1 that are from before $2, and that every delta mark has passed.
DELETE FROM records
WHERE ctid = ANY (ARRAY (
    SELECT ctid FROM records
    WHERE deleted AND security_alias IS NULL AND feed = $1
      AND changed_at <= (SELECT least($2, min(coalesce(confirmed, first_run))) FROM delta_marks WHERE feed = $1)
      -- Equal records without an id are numbered by seq. A tombstone stays while one of them is live, to keep their numbers.
      -- OFFSET 0 keeps this a look-up for each tombstone, and not one scan of all live records of the feed.
      AND NOT (key LIKE '#%' AND EXISTS (
          SELECT FROM records later WHERE later.key = records.key AND later.feed = $1 AND NOT later.deleted OFFSET 0
      ))
    LIMIT 2000
))
RETURNING changed_at
