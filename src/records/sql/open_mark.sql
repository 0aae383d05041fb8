INSERT INTO delta_marks (uid, feed, filters, first_run)
VALUES ($1, $2, $3, coalesce((SELECT max(changed_at) FROM records WHERE feed = $2), 'epoch'))
ON CONFLICT (uid, feed, md5(filters::text)) DO UPDATE SET last_run = now()
RETURNING id, confirmed, first_run
