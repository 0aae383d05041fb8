-- Lowers the count of kept versions of each block, once for each time that its stamp is in $2.
UPDATE version_blocks SET kept_versions = kept_versions - gone.count
FROM (SELECT stamp, count(*) FROM unnest($2::timestamptz[]) AS stamp GROUP BY stamp) gone
WHERE feed = $1 AND changed_at = gone.stamp
