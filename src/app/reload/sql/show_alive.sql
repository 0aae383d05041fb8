-- Notes that the node $1, which is called $2, lives for another $3 seconds, and has the progress $4.
INSERT INTO nodes VALUES ($1, $2, now() + make_interval(secs => $3), $4)
ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until, progress = excluded.progress
