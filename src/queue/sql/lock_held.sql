-- Of the tasks $1, those that still run under the attempts $2.
SELECT id, attempt FROM tasks
WHERE id = ANY ($1) AND state = 'running' AND (id, attempt) IN (SELECT * FROM unnest($1::bigint[], $2::integer[]) OFFSET 0) IS TRUE
FOR UPDATE
