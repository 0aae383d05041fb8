-- Whether an archive has been loaded that had a later change of one of these feeds, and was also made after $3.
-- Both must hold: a source that was restored from a backup sends earlier changes, but its archives are made later.
SELECT EXISTS (
    SELECT FROM unnest($1::text[], $2::timestamptz[]) AS offered(name, change), split_part(offered.name, '.', 1) AS feed, hub_marks
    WHERE hub_marks.name BETWEEN feed || '.' AND feed || '/' AND seen > change AND taken_at > $3
)
