-- Renews the leases of the tasks $1 for $3 seconds, if they still run under the attempts $2, and stores their
-- activities $4. Returns the tasks that are still held, and whether each was renewed. A locked task is skipped, so that
-- it does not hold up the others.
WITH held AS (
    SELECT given.* FROM unnest($1::bigint[], $2::integer[], $4::text[]) AS given(id, attempt, activity)
    -- OFFSET 0 keeps this a look-up by key. As a join, it may read all tasks.
    WHERE EXISTS (SELECT FROM tasks WHERE id = given.id AND attempt = given.attempt AND state = 'running' OFFSET 0)
), free AS (
    SELECT id FROM tasks WHERE id = ANY (ARRAY (SELECT id FROM held)) FOR UPDATE SKIP LOCKED
), renewed AS (
    UPDATE tasks SET due_at = now() + make_interval(secs => $3), activity = held.activity
    FROM held
    WHERE tasks.id = ANY (ARRAY (SELECT id FROM free)) AND tasks.id = held.id AND tasks.attempt = held.attempt
      AND state = 'running'
    RETURNING tasks.id
)
SELECT id, attempt, id IN (SELECT id FROM renewed) FROM held
