//! Reads periods and time zones in any letter case, for `deserialize_with`. Each reader fills a plain field or an
//! `Option`.

use std::time::Duration;

use chrono_tz::{TZ_VARIANTS, Tz};
use serde::de::{Deserialize, Deserializer, Error};

pub fn period<'de, D: Deserializer<'de>, T: From<Duration>>(text: D) -> Result<T, D::Error> {
    parse_period(&String::deserialize(text)?).map(T::from).map_err(Error::custom)
}

pub fn parse_period(text: &str) -> Result<Duration, String> {
    // humantime reads M as months, but in lower case it would mean minutes.
    if text.split(|each: char| !each.is_alphabetic()).any(|unit| unit == "M") {
        return Err("M could be minutes or months; write min or months".into());
    }
    humantime_serde::re::humantime::parse_duration(&text.to_lowercase()).map_err(|error| error.to_string())
}

pub fn time_zone<'de, D: Deserializer<'de>, T: From<Tz>>(text: D) -> Result<T, D::Error> {
    let name = String::deserialize(text)?;
    let zone = TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(&name));
    zone.map(T::from).ok_or_else(|| {
        let hint = super::suggestion(&name, TZ_VARIANTS.iter().map(|zone| zone.name()));
        Error::custom(format!("\"{name:.100}\" is not a time zone such as Europe/Paris.{hint}"))
    })
}
