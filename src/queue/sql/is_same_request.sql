-- Whether the task $1 has exactly this input, and was accepted in the last $2 seconds. A matching payload file is proof
-- at any age, because no two tasks share one.
SELECT EXISTS (
    SELECT FROM tasks JOIN task_inputs ON task_id = id
    WHERE id = $1 AND (accepted_at > now() - make_interval(secs => $2) OR payload_file = $7)
      AND (owner, job, request) IS NOT DISTINCT FROM ($3, $4, $5)
      -- A task that came without a payload may have got one since: an extract's result, or an archive that came late.
      AND (num_nonnulls($6::bytea, $7) = 0 OR (payload, payload_file) IS NOT DISTINCT FROM ($6, $7))
)
