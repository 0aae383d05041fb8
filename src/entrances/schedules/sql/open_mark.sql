INSERT INTO schedule_marks AS known (name, clock) VALUES ($1, $2)
-- The update changes nothing, but makes RETURNING see an existing row.
ON CONFLICT (name, clock) DO UPDATE SET done_until = known.done_until
RETURNING done_until, now()
