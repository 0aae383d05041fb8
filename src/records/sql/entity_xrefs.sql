-- Selects the cross-references of the entities with the ids $1. OFFSET 0 keeps the subquery a look-up for one value.
SELECT entity_id, coalesce(identifiers, '{}')
FROM unnest($1::text[]) AS wanted,
LATERAL (SELECT * FROM records WHERE entity_id = wanted AND feed = 'genericEntity' OFFSET 0) entity
