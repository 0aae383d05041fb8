-- Gives the stream $1 to the node $2 for $3 seconds, unless another node holds it.
INSERT INTO collecting_streams AS held (stream, node, held_until) VALUES ($1, $2, now() + make_interval(secs => $3))
ON CONFLICT (stream) DO UPDATE SET node = excluded.node, held_until = excluded.held_until
-- A hold that reaches too far ahead was taken before the database's clock stepped back.
WHERE held.node = $2 OR held.held_until NOT BETWEEN now() AND excluded.held_until + interval '1 hour'
RETURNING began_at, location
