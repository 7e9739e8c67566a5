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
    echo: Echo,
}

/// A baseline must run on a kernel with no part of Corral in it.
pub fn ensure_absent() -> Result<()> {
    ensure!(!Path::new(SYSFS).exists(), "Corral is loaded already");
    Ok(())
}

impl Plugin {
    pub fn load(name: &'static str, echo: Echo) -> Result<Self> {
        let plugin = Self { name, echo };
        plugin.run(&["modprobe", &format!("corral_{name}")])?;
        let active = plugin.read("plugin")?;
        ensure!(active == name, "the active plugin is {active}, not {name}");
        Ok(plugin)
    }

    pub fn set(&self, parameter: &str, value: &str) -> Result<()> {
        let file = format!("plugins/{}/{parameter}", self.name);
        let exists = Path::new(SYSFS).join(&file).exists();
        ensure!(exists, "{} has no parameter {parameter}", self.name);
        self.write(&file, value)
    }

    pub fn write(&self, file: &str, value: &str) -> Result<()> {
        self.show(&format!("guest# echo {value} > {SYSFS}/{file}"));
        if let Err(error) = fs::write(format!("{SYSFS}/{file}"), value) {
            let reason = self.read("last_error")?;
            bail!("cannot write {value} to {file}: {error}: {reason}");
        }
        Ok(())
    }

    /// A time taken after the plugin was ejected would not be the plugin's.
    pub fn ensure_running(&self) -> Result<()> {
        if self.read("state")? != "running" {
            bail!("{} has stopped: {}", self.name, self.read("last_exit")?);
        }
        Ok(())
    }

    pub fn unload(self) -> Result<()> {
        self.run(&["rmmod", &format!("corral_{}", self.name), "corral"])?;
        ensure_absent()
    }

    fn read(&self, file: &str) -> Result<String> {
        let path = format!("{SYSFS}/{file}");
        let value = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        self.show(&format!("guest# cat {path}\n{}", value.trim()));
        Ok(value.trim().into())
    }

    fn run(&self, words: &[&str]) -> Result<()> {
        let line = words.join(" ");
        self.show(&format!("guest# {line}"));
        let status = Command::new(words[0]).args(&words[1..]).status();
        let status = status.with_context(|| format!("cannot run {line}"))?;
        ensure!(status.success(), "{line}: {status}");
        Ok(())
    }

    fn show(&self, text: &str) {
        if self.echo == Echo::On {
            println!("{text}");
        }
    }
}
