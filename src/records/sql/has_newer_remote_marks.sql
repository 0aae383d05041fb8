-- A hub that was restored from a backup has earlier changes, but takes them later.
SELECT EXISTS (
    SELECT FROM unnest($1::text[], $2::timestamptz[]) AS offered(name, change), split_part(offered.name, '.', 1) AS feed, hub_marks
    WHERE hub_marks.name BETWEEN feed || '.' AND feed || '/' AND seen > change AND taken_at > $3
)
