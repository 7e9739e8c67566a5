// SPDX-License-Identifier: GPL-2.0

//! Reads the CPUID dumps that `hwloc-gather-cpuid` writes: a folder with a file for each CPU.

use anyhow::{bail, ensure, Context, Result};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

/// What one CPU answers, by leaf and subleaf.
#[derive(Default)]
pub struct Cpuid(BTreeMap<(u32, u32), [u32; 4]>);

impl Cpuid {
    /// EAX, EBX, ECX and EDX. A leaf that was not dumped is zero.
    pub fn get(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        self.0.get(&(leaf, subleaf)).copied().unwrap_or_default()
    }

    /// The leaves that are not zero.
    pub fn leaves(&self) -> impl Iterator<Item = ((u32, u32), [u32; 4])> + '_ {
        let leaves = self.0.iter().map(|(&input, &words)| (input, words));
        leaves.filter(|&(_, words)| words != [0; 4])
    }
}

/// The CPUs of a dump's folder, or of an archive of that, in no particular order.
pub fn read(path: &Path) -> Result<Vec<Cpuid>> {
    let mut text = Vec::new();
    if fs::metadata(path)?.is_dir() {
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b"pu") {
                text.extend(fs::read(entry.path())?);
                text.push(b'\n');
            }
        }
    } else {
        let mut tar = Command::new("tar");
        tar.args(["--force-local", "--wildcards", "-xOf"])
            .arg(path)
            .arg("*/pu*");
        let output = tar
            .stderr(Stdio::inherit())
            .output()
            .context("cannot run tar")?;
        ensure!(output.status.success(), "it is no archive of a dump");
        text = output.stdout;
    }
    parse(&String::from_utf8_lossy(&text))
}

/// Parses the files of several CPUs in a row. Each begins with leaf 0.
pub fn parse(text: &str) -> Result<Vec<Cpuid>> {
    let mut cpus: Vec<Cpuid> = Vec::new();
    let lines = text.lines().map(str::trim);
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let words = line.split_ascii_whitespace().filter(|&word| word != "=>");
        let numbers: Result<Vec<_>, _> = words.map(|word| u32::from_str_radix(word, 16)).collect();
        let Ok(&[_mask, leaf, _, subleaf, _, eax, ebx, ecx, edx]) = numbers.as_deref() else {
            bail!("{line:?} is not MASK EAX EBX ECX EDX => EAX EBX ECX EDX");
        };
        if leaf == 0 {
            cpus.push(Cpuid::default());
        }
        let cpu = cpus
            .last_mut()
            .context("a CPU does not begin with leaf 0")?;
        cpu.0.insert((leaf, subleaf), [eax, ebx, ecx, edx]);
    }
    ensure!(!cpus.is_empty(), "it has no CPUs");
    Ok(cpus)
}
