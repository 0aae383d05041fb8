-- OFFSET 0 keeps this a look-up by name. As a join, it may read all files of the stream.
SELECT entry.*
FROM unnest($2::text[]) wanted, LATERAL (SELECT * FROM collected_files WHERE stream = $1 AND name = wanted OFFSET 0) entry
