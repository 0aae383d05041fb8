//! Deserialises values as people type them. The field's type decides what `"8"`, `"Yes"` or `"LOAD "` means.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Error, Value};

use super::spelling::scalar_text;
use crate::formats::eagleml::value::flag;

pub(super) struct Lenient(pub Value);

impl Lenient {
    /// Returns a string, a number or a flag as trimmed text.
    fn text(&self) -> Result<Option<String>, Error> {
        let text = scalar_text(&self.0).map(|text| text.trim().to_owned());
        // In double quotes, TOML reads "cmw\reply" as "cmw", a carriage return and "eply".
        if text.as_ref().is_some_and(|text| text.contains(char::is_control)) {
            return Err(Error::custom("it holds a control character; write a path with backslashes in single quotes"));
        }
        Ok(text)
    }

    fn read_as(self, read: impl FnOnce(&str) -> Option<Value>) -> Result<Value, Error> {
        Ok(self.text()?.and_then(|text| read(&text)).unwrap_or(self.0))
    }
}

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.read_as(|text| Some(text.parse::<i64>().ok()?.into()))?.$method(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Lenient {
    type Error = Error;

    /// Values inside a table of no fixed type, such as an endpoint's password, are left as they are.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_string() { self.deserialize_str(visitor) } else { self.0.deserialize_any(visitor) }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.read_as(|text| Some(text.into()))?.deserialize_str(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.read_as(|text| Some(flag(text)?.into()))?.deserialize_bool(visitor)
    }

    whole_numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    whole_numbers!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let variant = |text: &str| Some(super::pick(text, variants.iter().copied())?.into());
        self.read_as(variant)?.deserialize_enum(name, variants, visitor)
    }

    /// A list may be one text, with commas between its items.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.read_as(|text| Some(text.split(',').filter(|item| !item.trim().is_empty()).collect()))? {
            Value::Array(items) => SeqDeserializer::new(items.into_iter().map(Self)).deserialize_seq(visitor),
            other => other.deserialize_seq(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Value::Object(table) = self.0 else { return Err(Error::custom("it must be a table")) };
        visitor.visit_map(MapDeserializer::new(table.into_iter().map(|(key, value)| (key, Self(value)))))
    }

    serde::forward_to_deserialize_any! {
        f32 f64 char bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct map identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for Lenient {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
