//! Counts the live records that would be left without their security or entity.

use sqlx::PgConnection;

use crate::records::feed::{Reference, SECURITIES};
use crate::records::{Feed, Feeds, key};

/// Counting stops here, since a currency may have millions.
const MOST: i64 = 100_000;

/// For each of these keys of `referent`, which is the feed of the securities or of the entities.
pub(in crate::records) async fn count(
    db: &mut PgConnection,
    feeds: &Feeds,
    referent: &Feed,
    keys: &[&str],
) -> sqlx::Result<Vec<i64>> {
    macro_rules! by {
        ($column:literal) => {
            concat!(
                "SELECT (SELECT count(*) FROM (SELECT FROM (SELECT feed, deleted FROM records WHERE ",
                $column,
                " = wanted OFFSET 0) found WHERE feed = ANY ($2) AND NOT deleted LIMIT $3) live)
                 FROM unnest($1::text[]) WITH ORDINALITY AS keys(wanted, number) ORDER BY number"
            )
        };
    }
    let (reference, query) = match referent.name.as_str() {
        SECURITIES => (Reference::Security, by!("security")),
        _ => (Reference::Entity, by!("entity_id")),
    };
    let referring: Vec<&str> =
        feeds.all().iter().filter(|feed| feed.needs(reference)).map(|feed| feed.name.as_str()).collect();
    let mut counts = Vec::with_capacity(keys.len());
    // Each statement must end within a lease.
    for keys in keys.chunks(100) {
        let id = |key: &&str| {
            if reference == Reference::Security { (*key).to_owned() } else { key::parts(key).swap_remove(0) }
        };
        let query = sqlx::query_scalar::<_, i64>(query).bind(keys.iter().map(id).collect::<Vec<_>>());
        counts.extend(query.bind(&referring).bind(MOST).fetch_all(&mut *db).await?);
    }
    Ok(counts)
}

pub(in crate::records) fn described(count: i64) -> String {
    match count {
        1 => "1 live record refers".into(),
        MOST => format!("{MOST} live records or more refer"),
        _ => format!("{count} live records refer"),
    }
}
