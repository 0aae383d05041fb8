-- If the clock has stepped back since its last reading, moves the due times back too, and returns the step in seconds.
-- $1 is the lease in seconds.
--
-- The row lock lets only one node see a step. Losing a reading in a crash is harmless, so the commit does not wait for
-- the disk.
WITH last AS (
    SELECT read_at, set_config('synchronous_commit', 'off', true) FROM clock_reading FOR UPDATE
), reading AS (
    UPDATE clock_reading SET read_at = clock_timestamp() FROM last RETURNING last.read_at - clock_reading.read_at AS step
), stepped AS (
    SELECT step FROM reading WHERE step > interval '0'
), moved AS (
    -- A lease may have been renewed since the step, so it is cut to its full length rather than moved.
    UPDATE tasks
    SET due_at = CASE WHEN state = 'running' THEN least(due_at, now() + make_interval(secs => $1))
                      ELSE greatest(due_at - (SELECT step FROM stepped), now()) END
    WHERE EXISTS (SELECT FROM stepped) AND id = ANY (ARRAY (
        SELECT id FROM open_tasks
        WHERE due_at > now() AND isfinite(due_at) AND (turn IS NULL OR failures > 0 OR state = 'running')
    ))
)
SELECT (SELECT extract(epoch FROM step)::float8 FROM stepped)
