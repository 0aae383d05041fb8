INSERT INTO collected_files (stream, name, size, modified, tasks)
SELECT $1, *, 0 FROM unnest($2::text[], $3::bigint[], $4::timestamptz[])
ON CONFLICT DO NOTHING
