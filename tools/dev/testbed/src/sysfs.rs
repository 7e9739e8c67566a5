// SPDX-License-Identifier: GPL-2.0

//! The module's files.

use crate::dump::Cpuid;
use anyhow::{anyhow, ensure, Context, Result};
use corral_policy::Profile;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};

const ROOT: &str = "/sys/kernel/corral_testbed";

pub fn open(name: &str) -> Result<File> {
    let path = format!("{ROOT}/{name}");
    let file = File::options().write(true).open(&path);
    file.map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            anyhow!("the testbed is absent; in a guest, modprobe corral_testbed")
        }
        ErrorKind::PermissionDenied => anyhow!("only root may write to {path}"),
        _ => anyhow!("cannot open {path}: {error}"),
    })
}

fn write(name: &str, value: &str) -> Result<()> {
    let line = format!("{value}\n");
    open(name)?.write_all(line.as_bytes()).map_err(|error| {
        let last = fs::read_to_string(format!("{ROOT}/last_error")).unwrap_or_default();
        match last.trim_end().split_once(": ") {
            Some((file, reason)) if file == name => anyhow!("{reason}"),
            _ => error.into(),
        }
    })
}

pub fn define(name: &str, profile: &Profile) -> Result<()> {
    ensure!(!name.contains(char::is_whitespace), "a name has no spaces");
    let points = profile.points().map(|point| {
        let (misses, mbps) = (point.misses_per_kilocycle, point.bandwidth_mbps);
        format!(" {:?},{misses:?},{mbps:?}", point.ipc)
    });
    write("profile", &format!("{name}{}", String::from_iter(points)))
}

/// Defines a trace of `windows`, each a factor and a class, in as many writes as that takes.
pub fn define_trace(name: &str, instructions: u64, windows: &[(f64, usize)]) -> Result<()> {
    /// So many words of at most 11 bytes fit in one write beside the longest name.
    const WINDOWS_PER_WRITE: usize = 300;

    ensure!(!name.contains(char::is_whitespace), "a name has no spaces");
    let mut length = instructions.to_string();
    for chunk in windows.chunks(WINDOWS_PER_WRITE) {
        let word = |(factor, class): &(f64, usize)| format!(" {factor:.4},{class}");
        let words = String::from_iter(chunk.iter().map(word));
        write("trace", &format!("{name} {length}{words}"))?;
        length = "+".into();
    }
    Ok(())
}

/// Has the guest's CPU `number` answer as `cpu` does.
pub fn set_cpuid(number: usize, cpu: &Cpuid) -> Result<()> {
    let leaves = cpu.leaves().map(|((leaf, subleaf), [eax, ebx, ecx, edx])| {
        format!(" {leaf:x},{subleaf:x},{eax:x},{ebx:x},{ecx:x},{edx:x}")
    });
    write("cpuid", &format!("{number}{}", String::from_iter(leaves)))
}

/// Binds the calling thread, and so all that it starts from now on.
pub fn bind(phases: &[String]) -> Result<()> {
    let program = phases.join(" ");
    write("bind", &program).with_context(|| format!("cannot follow {program:?}"))
}
