-- Removes the rows that are about to be written anew, reads the clock, and reserves $2 aliases.
WITH replaced AS (DELETE FROM records WHERE ctid = ANY ($1::text[]::tid[]))
SELECT tick_record_clock(),
       CASE WHEN $2 > 0 THEN setval('security_aliases', nextval('security_aliases') + $2 - 1) - $2 ELSE 0 END
