-- $1: the state, or 'retrying'. $2: the stream. $3: the owner. $4: how the correlation id begins.
-- The gateway's own tasks are listed only when they are in trouble, or their stream is asked for.
CASE WHEN $1::text = 'retrying' THEN error IS NOT NULL
     ELSE ($1 IS NULL OR state = $1) AND (from_client OR follows_parent AND state = 'failed' OR $2::text IS NOT NULL) END
AND ($2 IS NULL OR stream = $2)
AND ($3::text IS NULL OR owner = $3)
AND ($4::text IS NULL OR starts_with(correlation_id, $4))
AND kept > 0
