-- The rows at these addresses, in their order, until their bodies add up to $4 bytes. The columns stand before this.
, number, address
FROM (
    SELECT *, sum(octet_length(body)) OVER (ROWS UNBOUNDED PRECEDING) - octet_length(body) AS bytes_before
    FROM unnest($1::text[], $2::text[], $3::integer[]) WITH ORDINALITY AS wanted(wanted_key, wanted_feed, wanted_seq, number),
    LATERAL (
        SELECT ctid::text AS address, * FROM records WHERE (key, feed, seq) = (wanted_key, wanted_feed, wanted_seq) LIMIT 1
    ) stored
) found
WHERE bytes_before < $4
