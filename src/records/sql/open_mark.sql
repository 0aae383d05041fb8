-- Selects the mark of the consumer $1 for the feed $2 and the filters $3, and creates it on the first run.
-- A consumer that changes its filters still has the records of its old filters. So first_run is taken from its other
-- marks, and the new mark sends the deletions since then.
INSERT INTO delta_marks (uid, feed, filters, name, first_run)
VALUES ($1, $2, $3, (
    SELECT left(md5(home_id || $2), 12) || '.' || left(md5($1 || $3::jsonb::text), 12) FROM installation WHERE only_row
), coalesce(
    (SELECT min(coalesce(confirmed, first_run)) FROM delta_marks WHERE uid = $1 AND feed = $2),
    (SELECT max(changed_at) FROM records WHERE feed = $2),
    'epoch'
))
ON CONFLICT (uid, feed, md5(filters::text)) DO UPDATE SET last_run = now()
RETURNING id, name, confirmed, first_run
