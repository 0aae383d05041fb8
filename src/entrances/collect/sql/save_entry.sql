-- The count of tasks never goes back, even if a node that has lost its hold writes late.
INSERT INTO collected_files AS known (stream, name, size, modified, tasks, correlation_id) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (stream, name) DO UPDATE SET size = $3, modified = $4, tasks = $5, correlation_id = $6
WHERE known.tasks <= $5
