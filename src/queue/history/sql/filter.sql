-- $1 is a state, 'retrying' or 'without parent'. $2 is the stream, $3 the owner, and $4 the prefix of the correlation
-- id. The gateway's own tasks are listed only if they show that something went wrong, or if their stream is asked for.
CASE $1::text
    WHEN 'retrying' THEN error IS NOT NULL
    WHEN 'without parent' THEN true
    ELSE ($1 IS NULL OR state = $1)
         AND (from_client OR $2::text IS NOT NULL OR follows_parent AND (state = 'failed' OR $1 IS NULL AND parent_id IS NULL))
END
AND ($2 IS NULL OR stream = $2)
AND ($3::text IS NULL OR owner = $3)
AND ($4::text IS NULL OR starts_with(correlation_id, $4))
AND kept > 0
