//! Seeded property tests of how a reply is cut into messages.

use eaglegate::producer::batch::{Batch, Reply};
use proptest::prelude::*;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::trees::seeded;

fn messages() -> impl Strategy<Value = Vec<Value>> {
    // Some are long enough for the scanner's blocks.
    let text = || "[a\",\\]\\[\\\\ é😀\n\x01]{0,8}|[n\"/\n]{20,70}[\\\\\x01]?";
    let message = prop_oneof![
        text().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        (text(), any::<bool>()).prop_map(|(key, flag)| json!({ key: [flag, null] })),
    ];
    prop::collection::vec(message, 0..30)
}

fn spelt(messages: &[Value], is_pretty: bool) -> Vec<u8> {
    if is_pretty { serde_json::to_vec_pretty(messages) } else { serde_json::to_vec(messages) }.unwrap()
}

/// The body, each element and each text must tell the same.
fn contents(batch: &Batch) -> Vec<Value> {
    let messages: Vec<Value> = serde_json::from_slice(&batch.body).unwrap();
    assert_eq!(messages.len(), batch.count());
    for (index, message) in messages.iter().enumerate() {
        assert_eq!(&serde_json::from_slice::<Value>(batch.element(index)).unwrap(), message);
        assert_eq!(batch.text(index), message.as_str().map_or(batch.element(index), str::as_bytes));
    }
    messages
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_long_reply_is_cut_between_messages(messages in messages(), is_pretty: bool, chunk in 1..300_usize, limit in 200..500_usize) {
        let (mut reply, mut found) = (Reply::new(limit, 0), Vec::new());
        for chunk in spelt(&messages, is_pretty).chunks(chunk) {
            found.extend(reply.push(chunk).unwrap().iter().flat_map(contents));
        }
        let (last, damage) = reply.finish();
        prop_assert!(damage.is_none());
        prop_assert_eq!([found, contents(&last)].concat(), messages);
    }

    #[test]
    fn a_reply_that_is_cut_off_gives_its_whole_messages(messages in messages(), place in any::<prop::sample::Index>()) {
        let whole = spelt(&messages, false);
        let length = place.index(whole.len());
        let (batch, damage) = Batch::parse_prefix(whole[..length].to_vec());
        let before_a_comma = (1..=messages.len()).filter(|count| spelt(&messages[..*count], false).len() <= length).count();
        prop_assert!(damage.is_some() && messages.starts_with(&contents(&batch)));
        prop_assert!(batch.count() >= before_a_comma);
    }

    #[test]
    fn any_damage_is_noticed_and_leaves_a_valid_array(messages in messages(), place in any::<prop::sample::Index>(), byte in prop_oneof![any::<u8>(), prop::sample::select(b"\"\\,] ")]) {
        let mut bytes = spelt(&messages, false);
        *place.get_mut(&mut bytes) = byte;
        let is_valid = serde_json::from_str::<Vec<IgnoredAny>>(&String::from_utf8_lossy(&bytes)).is_ok();
        let (batch, damage) = Batch::parse_prefix(bytes);
        prop_assert_eq!(damage.is_none(), is_valid);
        prop_assert_eq!(serde_json::from_slice::<Vec<IgnoredAny>>(&batch.body).unwrap().len(), batch.count());
    }
}
