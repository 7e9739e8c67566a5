// SPDX-License-Identifier: GPL-2.0

//! Loads and unloads kernel modules.

use anyhow::{ensure, Context, Result};
use corral_io::escape::printable;
use std::{os::unix::process::CommandExt, path::Path, process::Command};

/// The module of the framework.
pub const CORE: &str = "corral";

/// The module of `plugin`.
pub fn of(plugin: &str) -> String {
    format!("{CORE}_{plugin}")
}

pub fn is_loaded(module: &str) -> bool {
    Path::new("/sys/module").join(module).exists()
}

/// Each of `options` is a module parameter as `NAME=VALUE`.
pub fn load(module: &str, options: &[&str]) -> Result<()> {
    let loaded = run("modprobe", &[&[module], options].concat()).map(drop);
    loaded.with_context(|| format!("cannot load {module} (`corralctl doctor` says why)"))
}

pub fn unload(module: &str) -> Result<()> {
    let unloaded = run("rmmod", &[module]).map(drop);
    unloaded.with_context(|| format!("cannot unload {module}"))
}

/// A `field` of the installed `module`, such as `signer`; empty if it has none.
pub fn field(module: &str, field: &str) -> Result<String> {
    run("modinfo", &["--field", field, module])
}

fn run(tool: &str, arguments: &[&str]) -> Result<String> {
    // The PATH of a user, and that of cron, lack the directories of these tools.
    let path = which::which(tool).or_else(|_| which::which_in(tool, Some("/usr/sbin:/sbin"), "/"));
    // In a group of its own, so that a second Ctrl-C does not cut the rollback short.
    let output = Command::new(path.unwrap_or(tool.into()))
        .args(arguments)
        .process_group(0)
        .output()
        .with_context(|| format!("cannot run {tool}; install kmod"))?;
    let text = |bytes| printable(&String::from_utf8_lossy(bytes).trim().replace('\n', "; "));
    ensure!(output.status.success(), "{}", text(&output.stderr));
    Ok(text(&output.stdout))
}
