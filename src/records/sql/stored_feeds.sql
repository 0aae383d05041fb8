-- Lists the feeds that have records, by skipping through records_by_change from one feed to the next.
-- changed_at is never null, but that partial index needs the condition.
WITH RECURSIVE found(feed) AS (
    SELECT min(feed) FROM records WHERE changed_at IS NOT NULL
    UNION ALL
    SELECT (SELECT min(feed) FROM records WHERE feed > found.feed AND changed_at IS NOT NULL) FROM found
    WHERE feed IS NOT NULL
)
SELECT feed FROM found WHERE feed IS NOT NULL
