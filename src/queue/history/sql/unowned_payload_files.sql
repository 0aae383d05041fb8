-- Returns those of the file names $1 that are no task's payload. OFFSET 0 keeps the test a look-up by name. As a join,
-- it may read all inputs for each name.
SELECT name FROM unnest($1::text[]) AS name
WHERE NOT EXISTS (SELECT FROM task_inputs WHERE payload_file = name OFFSET 0)
