SELECT key, key, deleted FROM records WHERE key = ANY ($1) AND feed = $2
