UPDATE producer_types SET messages = head.messages, bytes = head.bytes
FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS head(id, messages, bytes)
WHERE producer_types.id = head.id AND producer_types.messages < head.messages
