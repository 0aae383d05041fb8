SELECT name FROM unnest($1::text[]) AS name
WHERE NOT EXISTS (SELECT FROM task_inputs WHERE payload_file = name OFFSET 0)
