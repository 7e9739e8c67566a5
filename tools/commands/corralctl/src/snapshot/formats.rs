// SPDX-License-Identifier: GPL-2.0

//! How names, times, CPU sets and masks are written.

use corral_io::escape::printable_name;
use serde::{de::Error, Deserialize, Deserializer, Serialize, Serializer};
use std::borrow::Cow;

/// Any bytes, chosen by an application's user.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name(pub(crate) Vec<u8>);

impl Name {
    /// Without escapes, and so not for a terminal.
    pub(crate) fn verbatim(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }

    pub(crate) fn printable(&self) -> String {
        printable_name(&self.0)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&self.verbatim())
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from).map(|name| Self(name.into()))
    }
}

/// A time in `ms` as seconds with one decimal. Integers are several times faster to format.
pub(crate) fn seconds(ms: u64) -> String {
    let tenths = ms.saturating_add(50) / 100;
    format!("{}.{} s", tenths / 10, tenths % 10)
}

pub(super) mod cpu_list {
    use super::*;
    use corral::CpuSet;

    pub(crate) fn serialize<S: Serializer>(cpus: &CpuSet, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(cpus.iter())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<CpuSet, D::Error> {
        let numbers = Vec::<u32>::deserialize(from)?;
        let cpus: CpuSet = numbers.iter().copied().collect();
        match numbers.iter().find(|&&cpu| !cpus.contains(cpu)) {
            Some(cpu) => Err(Error::custom(format!("Corral has no CPU {cpu}"))),
            None => Ok(cpus),
        }
    }
}

pub(super) mod hexadecimal {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(mask: &u32, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{mask:x}"))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
        let mask = u32::from_str_radix(&String::deserialize(from)?, 16);
        mask.map_err(|_| Error::custom("a mask must have 1 to 8 hexadecimal digits"))
    }
}
