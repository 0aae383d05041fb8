-- Retries the task $1 on behalf of the user $2. $3 says whether by force.
--
-- The tasks under it that failed or lacked the data they need run again too, and so does each task that follows one
-- which runs again. If the task itself has not failed, only its failed followers run again. A task of the lane goes to
-- the back of the lane.
WITH RECURSIVE again AS (
    SELECT id, state, finished_at, error FROM tasks
    -- `|| ''` keeps the planner from reading all of the index `tasks_failed`.
    WHERE (id = $1 OR parent_id = $1 AND follows_parent) AND state || '' = 'failed'
    UNION
    SELECT child.* FROM again, LATERAL (
        SELECT id, state, finished_at, error FROM tasks
        WHERE parent_id = again.id AND (state = 'failed' OR state = 'no_data' AND needs_data OR finished_at IS NOT NULL AND follows_parent)
        -- OFFSET 0 keeps this a look-up by parent. As a join, it may read all children in the table.
        OFFSET 0
    ) child
), retried AS (
    UPDATE tasks
    SET state = 'ready', finished_at = NULL, due_at = now(), failures = 0, error = NULL, activity = NULL,
        awaited = 0, is_parked = false, footprint = NULL, admitted_turn = NULL, is_forced = $3,
        first_turn = coalesce(first_turn, turn, id),
        turn = CASE WHEN turn IS NOT NULL THEN nextval('task_numbers') END
    -- `num_nulls` means IS NOT NULL, and keeps the planner from reading all of the index `tasks_by_end`.
    WHERE id = ANY (ARRAY (SELECT id FROM again)) AND num_nulls(finished_at) = 0 AND kept = 2
    RETURNING id
)
INSERT INTO task_events (task_id, at, is_fault, text)
SELECT id, event.*
FROM retried JOIN again USING (id), LATERAL (
    VALUES (finished_at, state = 'failed', CASE WHEN state = 'failed' THEN concat_ws(': ', 'Failed', error)
                                             WHEN state = 'no_data' THEN 'Ended without data' ELSE 'Succeeded' END),
           (clock_timestamp(), false, 'Retried by ' || $2 || CASE WHEN $3 THEN ', by force' ELSE '' END)
) event
