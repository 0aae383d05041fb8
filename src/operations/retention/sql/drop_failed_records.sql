DELETE FROM failed_records WHERE ctid = ANY (ARRAY (SELECT ctid FROM failed_records WHERE task_id = ANY ($1) LIMIT 10000))
