//! Counts the live records that refer to a security or an entity, since these prevent its deletion.

use sqlx::PgConnection;

use crate::records::feed::{Reference, SECURITIES};
use crate::records::{Feed, Feeds, key};

/// Counting stops at this number, since millions of records may refer to a currency.
const MAX_COUNT: i64 = 100_000;

/// Returns a count for each of the keys. `referenced` is the feed of the securities or that of the entities.
pub(in crate::records) async fn count(
    db: &mut PgConnection,
    feeds: &Feeds,
    referenced: &Feed,
    keys: &[&str],
) -> sqlx::Result<Vec<i64>> {
    // `OFFSET 0` keeps the test of the feed out of the look-up, so that Postgres cannot choose an index by feed.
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
    let (reference, query) = match referenced.name.as_str() {
        SECURITIES => (Reference::Security, by!("security")),
        _ => (Reference::Entity, by!("entity_id")),
    };
    let referring: Vec<&str> =
        feeds.all().iter().filter(|feed| feed.needs(reference)).map(|feed| feed.name.as_str()).collect();
    let mut counts = Vec::with_capacity(keys.len());
    // Count in chunks, because each statement must end within a lease.
    for keys in keys.chunks(100) {
        let id = |key: &&str| {
            if reference == Reference::Security { (*key).to_owned() } else { key::parts(key).swap_remove(0) }
        };
        let query = sqlx::query_scalar::<_, i64>(query).bind(keys.iter().map(id).collect::<Vec<_>>());
        counts.extend(query.bind(&referring).bind(MAX_COUNT).fetch_all(&mut *db).await?);
    }
    Ok(counts)
}

pub(in crate::records) fn describe_count(count: i64) -> String {
    match count {
        1 => "1 live record refers".into(),
        MAX_COUNT => format!("{MAX_COUNT} live records or more refer"),
        _ => format!("{count} live records refer"),
    }
}
