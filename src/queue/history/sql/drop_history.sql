-- Removes the history of the tasks $1. A task keeps a bare row only if it has used up a correlation id or a key.
--
-- The batch covers the times from $2 to $3. If a task finished earlier than that, the cursor of the ids may have passed
-- it already, so its `finished_at` moves up to $3.
WITH member AS (
    -- OFFSET 0 keeps this a look-up by task. Otherwise all keys may be read into a hash table.
    SELECT id, from_client OR EXISTS (SELECT FROM task_keys WHERE task_id = id OFFSET 0) AS is_remembered
    FROM tasks
    WHERE id = ANY ($1)
), inputs AS (
    DELETE FROM task_inputs WHERE task_id = ANY ($1)
), events AS (
    DELETE FROM task_events WHERE task_id = ANY ($1)
), forgotten AS (
    DELETE FROM tasks WHERE id = ANY (ARRAY (SELECT id FROM member WHERE NOT is_remembered))
)
UPDATE tasks
SET kept = 0, parent_id = NULL, progress = NULL, activity = NULL, error = NULL, report = NULL,
    finished_at = CASE WHEN finished_at > $2 THEN finished_at ELSE $3 END
WHERE id = ANY (ARRAY (SELECT id FROM member WHERE is_remembered))
