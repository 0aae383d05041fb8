-- For each row of `records`: whether it is live and wanted, and whether a delta must take it back.
, LATERAL (
    SELECT coalesce(
        NOT deleted
        AND ($2::text[] IS NULL OR entity_id = ANY ($2))
        AND ($3::date IS NULL OR effective_date = $3)
        AND ($4::text[] IS NULL OR source_name = ANY ($4))
        AND ($9::text IS NULL OR key ~ $9)
        AND ($10::text IS NULL OR security ~ $10),
        false
    ) AS wanted
) filtered, LATERAL (
    SELECT $11::timestamptz IS NOT NULL AND NOT wanted AND changed_at > $11 AND (
        $12::bigint IS NULL
        OR (SELECT is_held OR as_of > $11 FROM delta_keys sent WHERE mark_id = $12 AND sent.key = records.key) IS TRUE
    ) AS gone
) taken_back
