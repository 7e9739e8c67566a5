// SPDX-License-Identifier: GPL-2.0

//! The kernel parameter `rdt=`, with which an operator turns parts of RDT and PQoS off or on.
//!
//! Linux keeps the result to itself and leaves the CPU's feature flags alone. So Corral reads the
//! command line, and follows `set_rdt_options()` and `rdt_cpu_has()`.

use kernel::prelude::*;
use kernel_ext::command_line;

/// What the command line says about one part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Switch {
    #[default]
    Unset,
    Off,
    /// This overrides both an `Off` and an erratum.
    On,
}

impl Switch {
    /// Says why the part is off, if it is. `erratum` is Linux's reason to have it off by default.
    pub(super) fn allows(self, erratum: Option<&'static str>) -> Result<(), &'static str> {
        match self {
            Self::Unset => erratum.map_or(Ok(()), Err),
            Self::Off => Err("rdt= on the kernel's command line turns it off"),
            Self::On => Ok(()),
        }
    }
}

/// The words of `rdt=` for the parts that Corral uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RdtOptions {
    pub(super) l3cat: Switch,
    pub(super) mba: Switch,
    pub(super) cmt: Switch,
    pub(super) mbmtotal: Switch,
}

impl RdtOptions {
    /// Those of the running kernel.
    pub fn booted() -> Result<Self> {
        match command_line::read() {
            Ok(text) => Ok(Self::default().with(&text)),
            Err(error) if error == ENOMEM => Err(error),
            Err(error) => {
                pr_warn!("cannot read the kernel's command line, so rdt= is ignored: {error:?}\n");
                Ok(Self::default())
            }
        }
    }

    /// Adds each `rdt=` of `command_line`.
    pub fn with(mut self, command_line: &[u8]) -> Self {
        let mut is_quoted = false;
        let parameters = command_line.split(|&byte| {
            is_quoted ^= byte == b'"';
            byte.is_ascii_whitespace() && !is_quoted
        });
        let parameters = parameters.filter_map(|bytes| core::str::from_utf8(bytes).ok());
        // What follows `--` is for init.
        let parameters = parameters.take_while(|&parameter| parameter != "--");
        let lists = parameters.filter_map(|text| text.trim_matches('"').strip_prefix("rdt="));
        for word in lists.flat_map(|list| list.trim_matches('"').split(',')) {
            let (name, wanted) = match word.strip_prefix('!') {
                Some(name) => (name, Switch::Off),
                None => (word, Switch::On),
            };
            let switch = match name {
                "l3cat" => &mut self.l3cat,
                "mba" => &mut self.mba,
                "cmt" => &mut self.cmt,
                "mbmtotal" => &mut self.mbmtotal,
                _ => continue,
            };
            *switch = wanted.max(*switch);
        }
        self
    }
}
