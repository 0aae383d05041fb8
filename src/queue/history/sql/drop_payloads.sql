WITH dropped AS (
    UPDATE task_inputs SET payload = NULL, payload_file = NULL
    WHERE task_id = ANY ($1) AND num_nulls(payload, payload_file) < 2
)
-- This still sees the rows as they were.
SELECT payload_file FROM task_inputs WHERE task_id = ANY ($1) AND num_nulls(payload_file) = 0
