// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Typed, range-checked settings of a policy.
//!
//! ```
//! corral_policy::parameters! {
//!     /// The settings of an example.
//!     pub struct Settings {
//!         /// How many cores to keep free.
//!         spare: u32 = 1, number(0, 64);
//!         /// Whether to hurry.
//!         eager: bool = false, flag();
//!         /// The index of the chosen name.
//!         order: usize = 0, choice(&["oldest", "newest"]);
//!     }
//! }
//! assert_eq!(Settings::default().spare, 1);
//! ```

use core::fmt;

/// A struct of settings. Implement it with [`parameters!`](crate::parameters!).
pub trait Parameters: Default {
    /// Describes each field.
    const FIELDS: &'static [Field];

    /// Builds the struct from a checked value for each of [`Self::FIELDS`].
    fn from_values(values: &[u64]) -> Self;
}

impl Parameters for () {
    const FIELDS: &'static [Field] = &[];

    fn from_values(_values: &[u64]) {}
}

/// Describes one parameter.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// Its file name.
    pub name: &'static str,
    /// The values it takes.
    pub kind: Kind,
    /// Its value when the plugin is loaded.
    pub default: u64,
}

impl Field {
    /// The parameter `period_ms`, which every plugin has before its own.
    pub const fn period_ms(default_ms: u32) -> Self {
        Self {
            name: "period_ms",
            kind: Kind::number(1, 60_000),
            default: default_ms as u64,
        }
    }
}

/// The values that a parameter takes. It prints as a description of them.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// A decimal number from the first to the second, inclusive.
    Number(u64, u64),
    /// 0 or 1.
    Flag,
    /// One of these names; the value is its index.
    Choice(&'static [&'static str]),
}

/// Why text is not a value of a [`Kind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueError {
    /// It has the wrong form.
    Malformed,
    /// It is a number beyond the limits.
    OutOfRange,
}

impl Kind {
    /// A number from `min` to `max`.
    pub const fn number(min: u64, max: u64) -> Self {
        Self::Number(min, max)
    }

    /// Off or on.
    pub const fn flag() -> Self {
        Self::Flag
    }

    /// One of `names`.
    pub const fn choice(names: &'static [&'static str]) -> Self {
        Self::Choice(names)
    }

    /// Whether `value` is of this kind.
    pub const fn allows(self, value: u64) -> bool {
        match self {
            Self::Number(min, max) => min <= value && value <= max,
            Self::Flag => value <= 1,
            Self::Choice(names) => value < names.len() as u64,
        }
    }

    /// Reads a value of this kind.
    pub fn parse(self, text: &str) -> Result<u64, ValueError> {
        let value = match self {
            Self::Choice(names) => (0..).zip(names).find(|(_, name)| **name == text).unzip().0,
            _ => match parse_number(text) {
                Some(u64::MAX) if text.parse::<u64>().is_err() => {
                    return Err(ValueError::OutOfRange)
                }
                number => number,
            },
        };
        match value {
            Some(value) if self.allows(value) => Ok(value),
            Some(_) => Err(ValueError::OutOfRange),
            None => Err(ValueError::Malformed),
        }
    }

    /// Writes `value` as [`Kind::parse`] reads it.
    pub fn write(self, value: u64, out: &mut dyn fmt::Write) -> fmt::Result {
        match self {
            Self::Choice(names) => out.write_str(names.get(value as usize).ok_or(fmt::Error)?),
            _ => write!(out, "{value}"),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(min, max) => write!(f, "a number from {min} to {max}"),
            Self::Flag => f.write_str("0 or 1"),
            Self::Choice(names) => {
                f.write_str("one of:")?;
                names.iter().try_for_each(|name| write!(f, " {name}"))
            }
        }
    }
}

/// Reads decimal digits and nothing else. A number that is too large reads as `u64::MAX`.
pub fn parse_number(text: &str) -> Option<u64> {
    let is_digits = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_digits.then(|| text.parse().unwrap_or(u64::MAX))
}

/// A type that a parameter can have.
pub trait Value {
    /// The largest value it holds.
    const MAX: u64;

    /// Converts a value of at most [`Value::MAX`].
    fn from_value(value: u64) -> Self;
}

impl Value for bool {
    const MAX: u64 = 1;

    fn from_value(value: u64) -> Self {
        value != 0
    }
}

macro_rules! integer_values {
    ($($type:ty),*) => {$(
        impl Value for $type {
            const MAX: u64 = <$type>::MAX as u64;

            fn from_value(value: u64) -> Self {
                value as Self
            }
        }
    )*};
}
integer_values!(u32, u64, usize);

/// Declares a struct of parameters; see [the module](mod@crate::parameters).
///
/// A default outside its range, or a range too wide for its type, does not compile.
#[macro_export]
macro_rules! parameters {
    (
        $(#[$doc:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[$field_doc:meta])*
            $field:ident: $type:ty = $default:expr, $kind:ident($($argument:expr),*);
        )+}
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility struct $name {$(
            $(#[$field_doc])*
            $visibility $field: $type,
        )+}

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl $crate::parameters::Parameters for $name {
            const FIELDS: &'static [$crate::parameters::Field] = &[$({
                let kind = $crate::parameters::Kind::$kind($($argument),*);
                let default: $type = $default;
                let default = default as u64;
                assert!(kind.allows(default), "the default is out of range");
                if let $crate::parameters::Kind::Number(_, max) = kind {
                    let fits = max <= <$type as $crate::parameters::Value>::MAX;
                    assert!(fits, "the range is too wide for the type");
                }
                $crate::parameters::Field { name: stringify!($field), kind, default }
            },)+];

            fn from_values(values: &[u64]) -> Self {
                let mut values = values.iter().copied();
                Self {$(
                    $field: values.next().map_or($default, $crate::parameters::Value::from_value),
                )+}
            }
        }
    };
}
