-- $4: for how many seconds other nodes leave the task alone, even if the lane's lock is free.
UPDATE tasks
SET state = 'running', started_at = coalesce(started_at, $2), activity = $3, due_at = now() + make_interval(secs => $4)
WHERE id = $1 AND num_nulls(finished_at, admitted_turn) = 2
