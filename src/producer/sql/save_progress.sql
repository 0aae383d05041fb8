UPDATE producer_jobs SET position = new.position, sent = new.sent, sent_bytes = new.sent_bytes, dropped = new.dropped
FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[]) AS new(number, position, sent, sent_bytes, dropped)
WHERE producer_jobs.number = new.number AND producer_jobs.position < new.position
