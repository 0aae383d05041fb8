-- Selects the rows with these keys, feeds and seqs, in the given order, until their bodies add up to $4 bytes.
-- The caller puts SELECT and the columns of a version before this text.
-- LIMIT 1 is a fence that keeps this a look-up for each row. Without it, a plan made on a small table reads the whole table.
, number, address
FROM (
    SELECT *, sum(octet_length(body)) OVER (ROWS UNBOUNDED PRECEDING) - octet_length(body) AS bytes_before
    FROM unnest($1::text[], $2::text[], $3::integer[]) WITH ORDINALITY AS wanted(wanted_key, wanted_feed, wanted_seq, number),
    LATERAL (
        SELECT ctid::text AS address, * FROM records WHERE (key, feed, seq) = (wanted_key, wanted_feed, wanted_seq) LIMIT 1
    ) stored
) found
WHERE bytes_before < $4
