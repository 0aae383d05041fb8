DELETE FROM records
WHERE ctid = ANY (ARRAY (
    SELECT ctid FROM records
    WHERE deleted AND security_alias IS NULL AND feed = $1
      AND changed_at <= (SELECT least($2, min(coalesce(confirmed, first_run))) FROM delta_marks WHERE feed = $1)
    LIMIT 2000
))
