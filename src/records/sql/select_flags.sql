-- For each row of `records`: whether it is live and wanted, and whether a delta must take it back.
, LATERAL (
    SELECT coalesce(
        ($2::text[] IS NULL OR entity_id = ANY ($2))
        AND ($3::date IS NULL OR effective_date = $3)
        AND ($4::text[] IS NULL OR source_name = ANY ($4))
        AND ($9::text IS NULL OR key ~ $9)
        AND ($10::text IS NULL OR security ~ $10),
        false
    ) AS matches,
    -- With $19, a record counts as changed when its security has, which may have come into or left the spoke's choice.
    CASE WHEN $19 THEN greatest(changed_at, (
        SELECT changed_at FROM records own WHERE own.key = records.security AND own.feed = 'genericSMF' AND own.seq = 0
    )) ELSE changed_at END AS touched_at
) filtered, LATERAL (
    SELECT matches AND NOT deleted
    -- $15 and $16: whether a spoke must get the record's entity and its security.
    AND (NOT $15 OR entity_id IS NULL OR (
        SELECT NOT own.deleted FROM records own WHERE own.entity_id = records.entity_id AND own.feed = 'genericEntity' LIMIT 1
    ) IS TRUE)
    AND (NOT $16 OR NOT EXISTS (
        SELECT FROM records own WHERE own.key = records.security AND own.deleted AND own.security_alias IS NOT NULL OFFSET 0
    ))
    -- $17 and $18 choose among securities. A security is its own.
    AND ($17::text IS NULL AND $18::boolean IS NULL OR security IS NULL AND security_alias IS NULL OR (
        SELECT ($17 IS NULL OR own.body ~* $17)
           AND ($18 IS NULL OR (own.body ~* '<processingSecurityType( [^>]*)?>\s*FW') = $18)
        FROM records own WHERE own.key = coalesce(records.security, records.key) AND own.feed = 'genericSMF' AND own.seq = 0
    ) IS TRUE) AS wanted
) sound, LATERAL (
    -- $12: the mark whose keys are tracked. $14: it is new, so it knows no key that was sent under other filters.
    SELECT $11::timestamptz IS NOT NULL AND touched_at > $11 AND NOT wanted AND (
        $12::bigint IS NULL
        OR $14 AND deleted AND matches
        OR (SELECT is_held OR as_of > $11 FROM delta_keys sent WHERE mark_id = $12 AND sent.key = records.key) IS TRUE
    ) AS gone
) taken_back
