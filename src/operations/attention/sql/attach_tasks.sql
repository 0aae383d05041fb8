-- Makes each of the tasks $1 belong to the concern at the same place in $2.
INSERT INTO concern_tasks SELECT * FROM unnest($1::bigint[], $2::bigint[])
ON CONFLICT (task_id) DO UPDATE SET concern_id = excluded.concern_id
