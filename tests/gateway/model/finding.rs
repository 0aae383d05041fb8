//! How a record finds its security and its entity.

use super::record::Element;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Miss {
    Unknown,
    /// The ids disagree, or fit several.
    Unclear,
}

/// The ids that an object gives for a security, each with its name, in the order in which they count.
pub fn ids(object: &Element) -> Vec<(&str, String)> {
    let names = object.get("battingOrder").unwrap_or("isin,ticker").split(',');
    let own = ["primaryAssetId"].into_iter().chain(names).filter_map(|name| Some((name, object.get(name)?)));
    let listed = object.items("xrefIdentifiers").iter().filter_map(|item| item.get("xIdType").zip(item.get("xId")));
    let real = own.chain(listed).filter(|(_, value)| *value != "N/A");
    real.map(|(name, value)| (name, if name == "isin" { value.to_uppercase() } else { value.into() })).collect()
}

/// Gives the primary id.
pub fn security(object: &Element, securities: &[&Element]) -> Result<String, Miss> {
    let (given, has_batting_order) = (ids(object), object.get("battingOrder").is_some());
    let mut candidates: Option<Vec<&Element>> = None;
    for id in &given {
        let has_it = |security: &&Element| ids(security).contains(id);
        let left: Vec<_> = candidates.as_deref().unwrap_or(securities).iter().copied().filter(has_it).collect();
        match left[..] {
            [_] if id.0 == "primaryAssetId" => return Ok(id.1.clone()),
            [] if has_batting_order || !securities.iter().any(has_it) => {}
            _ => candidates = Some(left),
        }
    }
    let has_another_value =
        |security: &Element| ids(security).iter().any(|own| given.iter().any(|id| id.0 == own.0 && id.1 != own.1));
    match candidates.ok_or(Miss::Unknown)?[..] {
        [only] if has_batting_order || !has_another_value(only) => Ok(only.get("primaryAssetId").unwrap().into()),
        _ => Err(Miss::Unclear),
    }
}

pub fn entity(object: &Element, entities: &[&Element]) -> Result<String, Miss> {
    let (id, account) = (object.get("entityId"), object.get("xrefAccountId"));
    let lists_it =
        |entity: &&&Element| entity.items("entityXrefs").iter().any(|item| item.get("xrefAccountId") == account);
    let by_account: Vec<_> = entities.iter().filter(lists_it).filter_map(|entity| entity.get("entityId")).collect();
    let by_id = id.filter(|_| entities.iter().any(|entity| entity.get("entityId") == id));
    match (by_id, &by_account[..]) {
        (None, []) => Err(Miss::Unknown),
        (Some(id), found) if found.is_empty() || found.contains(&id) => Ok(id.into()),
        (None, [only]) if id.is_none() => Ok((*only).into()),
        _ => Err(Miss::Unclear),
    }
}
