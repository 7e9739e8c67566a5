// SPDX-License-Identifier: GPL-2.0

//! The types of values that a file may spell in more than one way.

use serde::{
    de::{value::*, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess, Visitor},
    Deserialize, Deserializer, Serialize,
};
use std::fmt;

/// A table whose keys the user chooses, in the order of the file.
pub type Table<T = Value> = indexmap::IndexMap<String, T>;

/// A value whose right type depends on its key, as that of a plugin's parameter does.
#[derive(Deserialize, Serialize)]
#[serde(untagged)]
pub enum Value {
    Text(String),
    Integer(i64),
    Flag(bool),
    /// Kept for the caller to refuse, who knows what would be right.
    #[serde(skip_serializing)]
    Other(IgnoredAny),
}

impl Value {
    /// The value as it is written to sysfs, where true is 1.
    pub fn sysfs_text(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Integer(number) => Some(number.to_string()),
            Self::Flag(flag) => Some(u8::from(*flag).to_string()),
            Self::Other(_) => None,
        }
    }
}

/// A list, or one value in its place. An untagged enum would lose the lines of errors within it.
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! visit_scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E: serde::de::Error>(self, value: $type) -> Result<Self, E> {
            T::deserialize(value.into_deserializer()).map(|one| Self(vec![one]))
        }
    )*};
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMany<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value or a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Self)
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self, A::Error> {
        T::deserialize(MapAccessDeserializer::new(table)).map(|one| Self(vec![one]))
    }

    visit_scalars! { visit_str(&str), visit_i64(i64), visit_f64(f64), visit_bool(bool) }
}
