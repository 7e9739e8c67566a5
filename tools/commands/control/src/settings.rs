// SPDX-License-Identifier: GPL-2.0

//! The framework's settings and the plugins' parameters. Each is a file in sysfs, and a key of
//! the configuration.

use crate::toml::{Location, Value};
use anyhow::{anyhow, ensure, Result};
use corral_io::escape::quoted;
use corral_policy::{parameters::Kind, topology::GroupBy, Cpu, CpuSet, TextFile};
use std::{borrow::Cow, fmt};

pub struct Setting {
    pub name: &'static str,
    pub values: Values,
    /// As it is written to sysfs.
    pub default: Cow<'static, str>,
    /// Empty for a plugin's parameter, which the plugin's page in the manual explains.
    pub meaning: &'static str,
}

/// What a setting accepts. It prints as a description of that.
#[derive(Clone, Copy)]
pub enum Values {
    Of(Kind),
    /// The same, or `auto`.
    AutoOr(Kind),
    /// A list of CPUs, or one of these words.
    Cpus(&'static [&'static str]),
    /// Lines of text, or `none`.
    Lines(&'static TextFile),
}

/// The framework's settings, in the order in which they are written.
pub static ALL: [Setting; 10] = [
    Setting {
        name: "cpus",
        values: Values::Cpus(&["auto"]),
        default: Cow::Borrowed("auto"),
        meaning: "The CPUs that plugins may hand out; auto is all that are not isolated.",
    },
    Setting {
        name: "slow_cpus",
        values: Values::Cpus(&["auto", "none"]),
        default: Cow::Borrowed("auto"),
        meaning: "The cores of the third and slowest kind.",
    },
    Setting {
        name: "big_cpus",
        values: Values::Cpus(&["auto"]),
        default: Cow::Borrowed("auto"),
        meaning: "The big cores, for a processor that does not say.",
    },
    Setting {
        name: "group_by",
        values: Values::Of(Kind::choice(&GroupBy::NAMES)),
        default: Cow::Borrowed("auto"),
        meaning: "What the CPUs of a group share.",
    },
    Setting {
        name: "peak_mbps",
        values: Values::AutoOr(Kind::number(1, 10_000_000)),
        default: Cow::Borrowed("auto"),
        meaning: "The bandwidth in MB/s at which one socket's memory saturates; auto measures it.",
    },
    Setting {
        name: "watchdog_ms",
        values: Values::Of(Kind::number(500, 60_000)),
        default: Cow::Borrowed("5000"),
        meaning: "How long one call into a plugin may take before the plugin is ejected.",
    },
    Setting {
        name: "record_buffer_kb",
        values: Values::Of(Kind::number(4, 1 << 20)),
        default: Cow::Borrowed("16384"),
        meaning: "The memory for what corralctl record has not read yet.",
    },
    Setting {
        name: "self_attach",
        values: Values::Of(Kind::flag()),
        default: Cow::Borrowed("0"),
        meaning: "Whether every user may attach their own programs, as corralctl run does.",
    },
    Setting {
        name: "user_limits",
        values: Values::Of(Kind::flag()),
        default: Cow::Borrowed("0"),
        meaning: "Whether every user's programs may limit their own cache ways and bandwidth, \
                  which can slow the other hyperthread of a core.",
    },
    Setting {
        name: "scope",
        values: Values::Of(Kind::choice(&["attached", "all"])),
        default: Cow::Borrowed("attached"),
        meaning: "With all, each user process that no rule covers is an application.",
    },
];

pub fn find<'a>(settings: &'a [Setting], name: &str) -> Option<&'a Setting> {
    settings.iter().find(|setting| setting.name == name)
}

/// Whether the file `name` is one of the framework's lists of CPUs.
pub(crate) fn is_cpu_list(name: &str) -> bool {
    find(&ALL, name).is_some_and(|setting| matches!(setting.values, Values::Cpus(_)))
}

/// Whether the file `name` reads as the value in force, and has another for what was written.
pub(crate) fn can_be_automatic(name: &str) -> bool {
    find(&ALL, name)
        .is_some_and(|setting| matches!(setting.values, Values::Cpus(_) | Values::AutoOr(_)))
}

impl Setting {
    /// Refuses a `text` that the kernel would refuse on any machine.
    pub(crate) fn check(&self, text: &str) -> Result<()> {
        let Self { name, values, .. } = self;
        match values {
            Values::Lines(file) if text.trim() != "none" => {
                (file.check)(text).map_err(|error| anyhow!("{name}, its {error}"))?
            }
            _ => ensure!(
                values.allows(text.trim()),
                "{name} is {values}, not {}",
                quoted(text)
            ),
        }
        Ok(())
    }
}

impl Values {
    fn allows(self, text: &str) -> bool {
        match self {
            Self::Of(kind) => kind.parse(text).is_ok(),
            Self::AutoOr(kind) => text == "auto" || kind.parse(text).is_ok(),
            Self::Cpus(words) => {
                words.contains(&text) || CpuSet::parse(text).is_ok_and(|cpus| !cpus.is_empty())
            }
            Self::Lines(_) => true,
        }
    }

    /// What to write to sysfs for a `value` from a TOML file.
    pub fn read(self, value: &Value, location: &Location) -> Result<String> {
        // A bare 4 is no list of CPUs: it could mean CPU 4, or four CPUs.
        let has_right_type = matches!(
            (self, value),
            (_, Value::Text(_))
                | (Self::Of(_) | Self::AutoOr(_), Value::Integer(_))
                | (Self::Of(Kind::Flag), Value::Flag(_))
        );
        match value.sysfs_text() {
            Some(text) if has_right_type && self.allows(&text) => Ok(text),
            _ => Err(location.must_be(self.in_toml())),
        }
    }

    /// Describes the values as a TOML file spells them.
    pub fn in_toml(self) -> String {
        let max_bytes = TextFile::MOST_BYTES;
        match self {
            Self::Of(Kind::Flag) => "true or false".into(),
            Self::Lines(_) => format!("{self} between ''' and ''', of at most {max_bytes} bytes"),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of(kind) => kind.fmt(f),
            Self::AutoOr(kind) => write!(f, "\"auto\", or {kind}"),
            Self::Cpus(words) => {
                let (words, limit) = (words.join("\", \""), Cpu::LIMIT);
                write!(f, "\"{words}\", or CPUs below {limit} such as \"0-3,8\"")
            }
            Self::Lines(_) => f.write_str("lines of text"),
        }
    }
}
