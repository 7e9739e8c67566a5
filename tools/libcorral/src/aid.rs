// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The setting with which a launcher asks the OpenMP preload for AID.
//! `Documentation/runtimes/openmp.rst` describes the methods.

use std::{fmt, num::NonZeroU64, str::FromStr};

/// The environment variable that holds a [`Setting`].
pub const VARIABLE: &str = "CORRAL_AID";

/// A way to size the chunks of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Each thread has a share of the loop.
    Static,
    /// The shares cover four fifths of the loop, and the rest is dynamic.
    Hybrid,
    /// A big core takes several chunks where a small core takes one.
    Dynamic,
    /// Each chunk is the thread's share of what is left.
    Guided,
}

impl Method {
    /// Every method.
    pub const ALL: [Self; 4] = [Self::Static, Self::Hybrid, Self::Dynamic, Self::Guided];

    fn name(self) -> &'static str {
        match self {
            Self::Static => "static",
            Self::Hybrid => "hybrid",
            Self::Dynamic => "dynamic",
            Self::Guided => "guided",
        }
    }
}

/// `METHOD[,CHUNK]`. As in `OMP_SCHEDULE`, case and spaces around the parts do not matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    /// The method for `schedule(runtime)` loops.
    pub method: Method,
    /// Their chunk size.
    pub chunk: Option<NonZeroU64>,
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, chunk) = match text.split_once(',') {
            Some((name, chunk)) => (name, Some(chunk.trim())),
            None => (text, None),
        };
        let is_named = |method: &Method| method.name().eq_ignore_ascii_case(name.trim());
        let method = Method::ALL.into_iter().find(is_named);
        let method = method.ok_or("the method must be static, hybrid, dynamic or guided")?;
        let chunk = chunk.map(str::parse).transpose();
        let chunk =
            chunk.map_err(|_| "the chunk size must be a whole number from 1 to 2^64 - 1")?;
        Ok(Self { method, chunk })
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.method.name())?;
        self.chunk.map_or(Ok(()), |chunk| write!(f, ",{chunk}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(text: &str) -> Result<String, &'static str> {
        text.parse().map(|setting: Setting| setting.to_string())
    }

    #[test]
    fn a_setting_is_read_as_omp_schedule_would_be() {
        assert_eq!(round_trip("hybrid").unwrap(), "hybrid");
        assert_eq!(round_trip(" Guided , 16 ").unwrap(), "guided,16");
    }

    #[test]
    fn the_bad_part_is_named() {
        for text in ["", "auto", ",4", "static 4"] {
            assert!(round_trip(text).unwrap_err().contains("method"));
        }
        for chunk in ["", "0", "-1", "1.5", "1,2", "18446744073709551616"] {
            let error = round_trip(&format!("static,{chunk}")).unwrap_err();
            assert!(error.contains("chunk size"));
        }
    }
}
