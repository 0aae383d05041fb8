DELETE FROM records
WHERE ctid = ANY (ARRAY (
    SELECT ctid FROM records
    WHERE deleted AND security_alias IS NULL AND feed = $1
      AND changed_at <= (SELECT least($2, min(coalesce(confirmed, first_run))) FROM delta_marks WHERE feed = $1)
      -- Among equal records without an id, it keeps the places of the later ones.
      AND NOT (key LIKE '#%' AND EXISTS (
          SELECT FROM records later WHERE later.key = records.key AND later.feed = $1 AND NOT later.deleted OFFSET 0
      ))
    LIMIT 2000
))
RETURNING changed_at
