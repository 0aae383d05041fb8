SELECT id, correlation_id, business_task_id, reply_to, owner, from_client, accepted_at, state, failures, error, report, kept
FROM tasks
