//! A sent security or entity that is older than the stored one is not applied, but is kept as a version. Data that is
//! sent again is kept only once.

use std::borrow::Cow;
use std::collections::HashSet;

use sqlx::PgConnection;

use super::{Blocks, Replaced};
use crate::records::key;
use crate::records::row::moment;
use crate::records::write::{Change, Edit};

pub(in crate::records) async fn keep<'a>(
    db: &mut PgConnection,
    edits: Vec<&Edit<'a>>,
    blocks: &mut Blocks<'a>,
) -> sqlx::Result<()> {
    let sent = edits.into_iter().filter_map(|edit| match edit.change {
        Change::Put(record) => Some((edit, &record.row, key::hash(&[&record.row.body]).cast_signed())),
        _ => None,
    });
    let mut sent: Vec<_> = sent.collect();
    if sent.is_empty() {
        return Ok(());
    }
    // `OFFSET 0` keeps this a look-up for each record. Without it, a plan made on a small table reads the whole table.
    let known = "SELECT digest FROM unnest($1::text[], $2::text[], $3::bigint[]) AS sent(key, feed, digest)
                 WHERE EXISTS (SELECT FROM older_versions WHERE (key, feed, digest) = (sent.key, sent.feed, sent.digest) OFFSET 0)";
    let known = sqlx::query_scalar(known)
        .bind(sent.iter().map(|(edit, ..)| edit.key).collect::<Vec<_>>())
        .bind(sent.iter().map(|(edit, ..)| edit.feed.name.as_str()).collect::<Vec<_>>())
        .bind(sent.iter().map(|(.., digest)| *digest).collect::<Vec<_>>());
    let mut known: HashSet<i64> = known.fetch_all(&mut *db).await?.into_iter().collect();
    sent.retain(|(.., digest)| known.insert(*digest));

    let stamps = sent
        .iter()
        .map(|(edit, row, _)| blocks.add(edit.run, edit, None, vec![Replaced::Older(Cow::Borrowed(*row))]).map(moment));
    let stamps = stamps.collect::<std::io::Result<Vec<_>>>()?;
    sqlx::query(
        "INSERT INTO older_versions SELECT * FROM unnest($1::bigint[], $2::timestamptz[], $3::text[], $4::text[])",
    )
    .bind(sent.iter().map(|(.., digest)| *digest).collect::<Vec<_>>())
    .bind(stamps)
    .bind(sent.iter().map(|(edit, ..)| edit.feed.name.as_str()).collect::<Vec<_>>())
    .bind(sent.iter().map(|(edit, ..)| edit.key).collect::<Vec<_>>())
    .execute(db)
    .await
    .map(drop)
}
