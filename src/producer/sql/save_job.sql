-- A new job begins with the next message. A job that is changed keeps its position.
INSERT INTO producer_jobs (id, type_id, request, messages_before, bytes_before, position)
SELECT $1, id, $3, messages, bytes, messages FROM producer_types WHERE id = $2
ON CONFLICT (id) DO UPDATE SET request = $3 WHERE producer_jobs.request <> $3
