//! The table of filters agrees with stored jobs and with the manual.

use eaglegate::records::{FILTERS, Filters};

/// Stored jobs hold this JSON, and a delta finds its mark by it.
#[test]
fn filters_are_stored_as_earlier_releases_stored_them() {
    let none = r#"{"entities":null,"effective_date":null,"sources":null,"from":null,"to":null,"lookups":[]}"#;
    let all = concat!(
        r#"{"entities":["F","G"],"effective_date":"2026-03-02","sources":["CUST"],"from":"2026-03-01T00:00:00Z","#,
        r#""to":"2026-03-01T23:59:59.999999Z","lookups":[["batchKey","B"]],"#,
        r#""spoke":{"xref_types":["ISIN"],"forwards":false,"xref_output":null,"with_alias":true}}"#
    );
    assert_eq!(serde_json::to_string(&Filters::default()).unwrap(), none);
    for stored in [none, all] {
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Filters>(stored).unwrap()).unwrap(), stored);
    }
}

#[test]
fn every_filter_is_in_the_manual_and_in_the_openapi_description() {
    for name in FILTERS.iter().flat_map(|filter| filter.names) {
        assert!(include_str!("../../docs/extracts.md").contains(&format!("`{name}`")), "{name}");
        assert!(include_str!("../../schemas/openapi.json").contains(&format!("\"name\": \"{name}\"")), "{name}");
    }
}
