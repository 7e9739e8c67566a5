// SPDX-License-Identifier: GPL-2.0

//! The framework's writable settings. Each is a key of the file, and a file in sysfs.

use anyhow::Result;
use corral_control::toml::Entry;
use corral_io::escape::quoted;
use corral_policy::{parameters::Kind, topology::GroupBy, Cpu, CpuSet};
use std::fmt;

pub(crate) struct Setting {
    pub(crate) name: &'static str,
    pub(crate) values: Values,
    /// As it is written to sysfs.
    pub(crate) default: &'static str,
    pub(crate) meaning: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) enum Values {
    Of(Kind),
    /// A list of CPUs, or one of these words.
    Cpus(&'static [&'static str]),
}

/// In the order in which they are written.
pub(crate) const ALL: [Setting; 9] = [
    Setting {
        name: "cpus",
        values: Values::Cpus(&["auto"]),
        default: "auto",
        meaning: "The CPUs that plugins may hand out; auto is all that are not isolated.",
    },
    Setting {
        name: "slow_cpus",
        values: Values::Cpus(&["auto", "none"]),
        default: "auto",
        meaning: "The cores of the third and slowest kind.",
    },
    Setting {
        name: "big_cpus",
        values: Values::Cpus(&["auto"]),
        default: "auto",
        meaning: "The big cores, for a processor that does not say.",
    },
    Setting {
        name: "group_by",
        values: Values::Of(Kind::choice(&GroupBy::NAMES)),
        default: "auto",
        meaning: "What the CPUs of a group share.",
    },
    Setting {
        name: "watchdog_ms",
        values: Values::Of(Kind::number(500, 60_000)),
        default: "5000",
        meaning: "How long one call into a plugin may take before the plugin is ejected.",
    },
    Setting {
        name: "record_buffer_kb",
        values: Values::Of(Kind::number(4, 1 << 20)),
        default: "16384",
        meaning: "The memory for what corralctl record has not read yet.",
    },
    Setting {
        name: "self_attach",
        values: Values::Of(Kind::flag()),
        default: "0",
        meaning: "Whether every user may attach their own programs, as corralctl run does.",
    },
    Setting {
        name: "user_limits",
        values: Values::Of(Kind::flag()),
        default: "0",
        meaning: "Whether every user's programs may limit their own cache ways and bandwidth, \
                  which can slow the other hyperthread of a core.",
    },
    Setting {
        name: "scope",
        values: Values::Of(Kind::choice(&["attached", "all"])),
        default: "attached",
        meaning: "With all, each user process that no rule covers is an application.",
    },
];

impl Values {
    /// What to write to sysfs for `entry`.
    pub(super) fn read(self, entry: &Entry) -> Result<String> {
        let words = match self {
            Self::Of(kind) => return entry.of_kind(kind),
            Self::Cpus(words) => words,
        };
        // A bare 4 could mean CPU 4, or four CPUs.
        let text = (entry.text()).map_err(|_| entry.mistyped(&self.to_string()))?;
        if words.contains(&text) || CpuSet::parse(text).is_ok_and(|it| !it.is_empty()) {
            return Ok(text.into());
        }
        let (key, text) = (&entry.key, quoted(text));
        Err((entry.place).error(format!("{key} must be {self}, not {text}")))
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of(Kind::Flag) => f.write_str("true or false"),
            Self::Of(kind) => kind.fmt(f),
            Self::Cpus(words) => {
                words
                    .iter()
                    .try_for_each(|word| write!(f, "\"{word}\", "))?;
                write!(f, "or CPUs below {} such as \"0-3,8\"", Cpu::LIMIT)
            }
        }
    }
}
