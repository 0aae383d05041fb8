-- Finds the entities that have one of the ids $1, and those that have one of the cross-references $2.
-- Each OFFSET 0 keeps its subquery a look-up for one value. Without it, a plan from stale statistics reads a whole index.
SELECT NULL, entity_id, key, deleted
FROM unnest($1::text[]) AS wanted,
LATERAL (SELECT * FROM records WHERE entity_id = wanted AND feed = 'genericEntity' OFFSET 0) entity
UNION ALL
SELECT wanted, entity_id, key, deleted
FROM unnest($2::text[]) AS wanted,
LATERAL (SELECT * FROM records WHERE identifiers @> ARRAY[wanted] AND feed = 'genericEntity' OFFSET 0) entity
WHERE entity_id IS NOT NULL
