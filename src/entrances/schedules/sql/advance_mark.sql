UPDATE schedule_marks SET done_until = greatest(done_until, $3) WHERE name = $1 AND clock = $2
