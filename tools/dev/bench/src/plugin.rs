// SPDX-License-Identifier: GPL-2.0

//! Loads a plugin for as long as a benchmark needs it.

use anyhow::{bail, ensure, Context, Result};
use std::fs;
use std::path::Path;
use std::process::Command;

const SYSFS: &str = "/sys/kernel/corral";

/// Whether to print each step as the shell command that does the same.
#[derive(Clone, Copy, PartialEq)]
pub enum Echo {
    On,
    Off,
}

/// A loaded plugin. After an error it stays loaded, and goes with the guest.
pub struct Plugin {
    name: &'static str,
    pub echo: Echo,
}

/// A baseline must run on a kernel with no part of Corral in it.
pub fn ensure_absent() -> Result<()> {
    ensure!(!Path::new(SYSFS).exists(), "Corral is loaded already");
    Ok(())
}

/// Loads or unloads the plugin in `slot`, so that it is there only if the next variant needs it.
pub fn keep_loaded_if(
    is_needed: bool,
    slot: &mut Option<Plugin>,
    load: impl FnOnce() -> Result<Plugin>,
) -> Result<()> {
    if !is_needed {
        slot.take().map(Plugin::unload).transpose()?;
    } else if slot.is_none() {
        *slot = Some(load()?);
    }
    Ok(())
}

impl Plugin {
    pub fn load(name: &'static str, echo: Echo) -> Result<Self> {
        echo.run(&["modprobe", &format!("corral_{name}")])?;
        let active = echo.read("plugin")?;
        ensure!(active == name, "the active plugin is {active}, not {name}");
        Ok(Self { name, echo })
    }

    pub fn name(&self) -> &str {
        self.name
    }

    pub fn set(&self, parameter: &str, value: &str) -> Result<()> {
        let file = format!("plugins/{}/{parameter}", self.name);
        let exists = Path::new(SYSFS).join(&file).exists();
        ensure!(exists, "{} has no parameter {parameter}", self.name);
        self.echo.write(&file, value)
    }

    pub fn statistic(&self, name: &str) -> Result<String> {
        self.echo
            .read(&format!("plugins/{}/stats/{name}", self.name))
    }

    /// A time taken after the plugin was ejected would not be the plugin's.
    pub fn ensure_running(&self) -> Result<()> {
        let (echo, name) = (self.echo, self.name);
        if !echo.read("plugin")?.split(' ').any(|active| active == name) {
            bail!("{name} has stopped: {}", echo.read("last_exit")?);
        }
        Ok(())
    }

    pub fn unload(self) -> Result<()> {
        self.echo
            .run(&["rmmod", &format!("corral_{}", self.name), "corral"])?;
        ensure_absent()
    }
}

impl Echo {
    /// Writes to a file of Corral's.
    pub fn write(self, file: &str, value: &str) -> Result<()> {
        let quote = if value.contains('*') { "'" } else { "" };
        self.show(&format!(
            "guest# echo {quote}{value}{quote} > {SYSFS}/{file}"
        ));
        if let Err(error) = fs::write(format!("{SYSFS}/{file}"), value) {
            let reason = self.read("last_error")?;
            bail!("cannot write {value} to {file}: {error}: {reason}");
        }
        Ok(())
    }

    pub fn read(self, file: &str) -> Result<String> {
        let path = format!("{SYSFS}/{file}");
        let value = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        self.show(&format!("guest# cat {path}\n{}", value.trim()));
        Ok(value.trim().into())
    }

    pub fn run(self, words: &[&str]) -> Result<()> {
        let line = words.join(" ");
        self.show(&format!("guest# {line}"));
        let status = Command::new(words[0]).args(&words[1..]).status();
        let status = status.with_context(|| format!("cannot run {line}"))?;
        ensure!(status.success(), "{line}: {status}");
        Ok(())
    }

    pub fn show(self, text: &str) {
        if self == Echo::On {
            println!("{text}");
        }
    }
}

/// Reads the value of `--set`.
pub fn parse_setting(setting: &str) -> Result<(String, String), &'static str> {
    match setting.split_once('=') {
        Some((name, value)) if !name.is_empty() && !name.contains('/') => {
            Ok((name.into(), value.into()))
        }
        _ => Err("write it as in period_ms=20"),
    }
}
