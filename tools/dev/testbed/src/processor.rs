// SPDX-License-Identifier: GPL-2.0

//! Loads the module as the processor of a CPUID dump.
//!
//! The module's parameters are worked out here, with none of the drivers' code. The drivers then
//! decode the dump's own words, so a misreading on either side meets a register that is refused.

use crate::dump::{self, Cpuid};
use crate::sysfs;
use anyhow::{bail, ensure, Context, Result};
use corral::CpuSet;
use corral_io::{escape::printable_path, print};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::iter::repeat_n;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(clap::Args)]
pub struct Options {
    /// A folder from hwloc-gather-cpuid, or a tar archive of one.
    dump: PathBuf,
    /// More module parameters, for what CPUID does not say, such as snc=2.
    parameters: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Big,
    Small,
    Slow,
}

fn bit(word: u32, number: u32) -> u32 {
    (word >> number) & 1
}

impl Cpuid {
    fn is_intel(&self) -> bool {
        self.get(0, 0)[1].to_le_bytes() == *b"Genu"
    }

    /// The associativity of its L3, and the size in KiB.
    fn l3(&self) -> Option<(u32, u32)> {
        let leaf = if self.is_intel() { 4 } else { 0x8000_001d };
        let mut caches = (0..8).map(|index| self.get(leaf, index));
        let [_, shape, sets, _] = caches.find(|[eax, ..]| (eax >> 5) & 7 == 3)?;
        let (ways, line_bytes) = ((shape >> 22) + 1, (shape & 0xfff) + 1);
        let set_bytes = u128::from(ways * line_bytes) * u128::from(((shape >> 12) & 0x3ff) + 1);
        let kb = set_bytes * (u128::from(sets) + 1) / 1024;
        Some((ways, kb.try_into().ok()?))
    }

    fn kind(&self) -> Kind {
        let [has_types, design, ..] = self.get(0x8000_0026, 0);
        let amd_type = bit(has_types, 30) * (design >> 28);
        match (self.get(0x1a, 0)[0] >> 24, amd_type) {
            (0x20, _) if self.l3().is_none() => Kind::Slow,
            (0x20, _) | (_, 1) => Kind::Small,
            (_, 2) => Kind::Slow,
            _ => Kind::Big,
        }
    }

    /// The counters of a small core, and how many more a big one has.
    fn counters(&self) -> (u32, u32) {
        /// Instructions and cycles have their own.
        const FIXED: u32 = 2;

        if !self.is_intel() {
            let stated = self.get(0x8000_0022, 0)[1] & 0xf;
            return (if stated == 0 { 6 } else { stated }, 0);
        }
        // A hybrid processor states what its cores have in common, and P-cores have 8.
        let general = (self.get(0xa, 0)[0] >> 8) & 0xff;
        (general + FIXED, 8u32.saturating_sub(general))
    }

    /// The highest class that has a throttle, if there are throttles.
    fn last_throttle(&self) -> Option<u32> {
        let (is_stated, leaf) = if self.is_intel() {
            (bit(self.get(0x10, 0)[1], 3), self.get(0x10, 3))
        } else {
            (
                bit(self.get(0x8000_0008, 0)[1], 6),
                self.get(0x8000_0020, 1),
            )
        };
        (is_stated == 1 && leaf != [0; 4]).then_some(leaf[3] & 0xffff)
    }
}

/// The dump's CPU that each of the guest's stands for. Its CPUs differ by kind and by the size of
/// their L3. The first variety gets half of the guest's, and the others share the rest.
fn map(dump: &[Cpuid], guest_cpus: usize) -> Result<Vec<&Cpuid>> {
    let keyed = dump
        .iter()
        .map(|cpu| ((cpu.kind(), Reverse(cpu.l3())), cpu));
    let varieties = BTreeMap::from_iter(keyed);
    let (half, quarter) = (guest_cpus / 2, guest_cpus / 4);
    let counts = match varieties.len() {
        1 => vec![guest_cpus],
        2 => vec![half, guest_cpus - half],
        3 => vec![half, guest_cpus - half - quarter, quarter],
        more => bail!("it has {more} varieties of CPU, and the testbed at most 3"),
    };
    ensure!(
        !counts.contains(&0),
        "the guest has too few CPUs for its kinds of core"
    );
    let runs = varieties.into_values().zip(counts);
    Ok(runs.flat_map(|(cpu, count)| repeat_n(cpu, count)).collect())
}

/// The module's parameters for a guest with `cpus`, of which the first `first_cache` share a cache.
fn parameters(cpus: &[&Cpuid], first_cache: usize) -> Result<BTreeMap<&'static str, u32>> {
    let boot = cpus[0];
    let (associativity, kb) = boot.l3().context("it has no L3")?;
    let (inside, outside) = cpus.split_at(first_cache);
    let mut sizes =
        [inside, outside].map(|cpus| cpus.iter().filter_map(|cpu| cpu.l3()).map(|l3| l3.1));
    let other_kb = sizes[1].next().unwrap_or(kb);
    let are_even = sizes[0].all(|size| size == kb) && sizes[1].all(|size| size == other_kb);
    ensure!(
        are_even,
        "its L3s differ, which takes a guest with two sockets"
    );

    let has_masks = bit(boot.get(0x10, 0)[1], 1);
    let [last_way, shareable, mask_flags, last_class] = boot.get(0x10, 1);
    let ways = if has_masks == 1 {
        (last_way & 0x1f) + 1
    } else {
        associativity
    };
    let [extra_bits, unit, last_rmid, events] = boot.get(0xf, 1);
    let [power, _, classes, _] = boot.get(6, 0);
    let count = |kind| cpus.iter().filter(|cpu| cpu.kind() == kind).count() as u32;
    let is_hybrid = cpus.iter().any(|cpu| cpu.kind() != boot.kind());
    let (counters, extra_counters) = boot.counters();
    let last_class = last_class & 0xffff;
    let mut parameters = BTreeMap::from([
        ("amd", u32::from(!boot.is_intel())),
        ("signature", boot.get(1, 0)[0]),
        ("counters", counters),
        ("ways", ways),
        ("way_kb", kb / ways),
        ("other_way_kb", other_kb / ways),
        ("cache_allocation", has_masks),
        (
            "bandwidth_allocation",
            boot.last_throttle().is_some().into(),
        ),
        ("cache_monitoring", bit(events, 0)),
        ("bandwidth_monitoring", bit(events, 1)),
    ]);
    if is_hybrid {
        parameters.extend([
            ("big", count(Kind::Big)),
            ("slow", count(Kind::Slow)),
            ("extra_counters", extra_counters),
            ("thread_classes", bit(power, 23) * ((classes >> 8) & 0xff)),
        ]);
    }
    if has_masks == 1 {
        parameters.extend([
            ("classes", last_class + 1),
            ("shareable", shareable),
            ("sparse_masks", bit(mask_flags, 3)),
        ]);
    }
    if let Some(last) = boot.last_throttle() {
        parameters.insert("throttles", last.min(last_class) + 1);
        if !boot.is_intel() {
            parameters.insert("limit_bits", boot.get(0x8000_0020, 1)[0]);
        }
    }
    if events & 3 != 0 {
        parameters.extend([
            ("rmids", last_rmid.saturating_add(1)),
            ("monitor_unit", unit),
            ("abmc", bit(boot.get(0x8000_0020, 0)[1], 5)),
        ]);
        if extra_bits & 0xff != 0 {
            parameters.insert("traffic_bits", 24 + (extra_bits & 0xff));
        }
    }
    Ok(parameters)
}

fn count_cpus(file: &str) -> Result<usize> {
    let path = Path::new("/sys/devices/system/cpu").join(file);
    let list =
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(list.trim().parse::<CpuSet>()?.len())
}

pub fn load(options: &Options) -> Result<()> {
    let failure = || format!("cannot use {}", printable_path(&options.dump));
    let dump = dump::read(&options.dump).with_context(failure)?;
    let cpus = map(&dump, count_cpus("possible")?).with_context(failure)?;
    let first_cache = count_cpus("cpu0/topology/package_cpus_list")?;
    let parameters = parameters(&cpus, first_cache).with_context(failure)?;

    let derived = parameters
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    let arguments = Vec::from_iter(derived.chain(options.parameters.iter().cloned()));
    let mut modprobe = Command::new("modprobe");
    modprobe
        .args(["--first-time", "corral_testbed"])
        .args(&arguments);
    let status = modprobe.status().context("cannot run modprobe")?;
    ensure!(status.success(), "cannot load corral_testbed");
    for (number, cpu) in cpus.iter().enumerate() {
        sysfs::set_cpuid(number, cpu)?;
    }
    print(arguments.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An Intel CPU of a `core_type`, with an L3 of 12 ways and `sets` unless that is 0.
    fn intel(core_type: u32, sets: u32) -> String {
        let l3 = sets
            .checked_sub(1)
            .map(|sets| format!("5 4 0 3 0 => 63 2c0003f {sets:x} 0\n"));
        format!(
            "# a comment\n1 0 0 0 0 => 20 756e6547 0 0\n5 1a 0 0 0 => {core_type:x}000001 0 0 0\n{}",
            l3.unwrap_or_default()
        )
    }

    fn derive(
        text: &str,
        guest_cpus: usize,
        first_cache: usize,
    ) -> Result<BTreeMap<&'static str, u32>> {
        parameters(&map(&dump::parse(text)?, guest_cpus)?, first_cache)
    }

    #[test]
    fn every_kind_of_core_gets_some_of_the_guests_cpus() {
        let text = [
            intel(0x20, 0),
            intel(0x20, 4096),
            intel(0x40, 4096),
            intel(0x20, 4096),
        ]
        .concat();
        let found = derive(&text, 8, 8).unwrap();
        assert_eq!(
            ["big", "slow", "ways", "way_kb"].map(|name| found[name]),
            [4, 2, 12, 256]
        );
        assert_eq!(found["cache_allocation"], 0);
        assert!(derive(&text, 2, 2)
            .unwrap_err()
            .to_string()
            .contains("too few CPUs"));
    }

    #[test]
    fn unequal_caches_take_two_sockets() {
        let text = [intel(0, 2048), intel(0, 8192)].concat();
        let found = derive(&text, 4, 2).unwrap();
        assert_eq!((found["way_kb"], found["other_way_kb"]), (512, 128));
        assert!(!found.contains_key("big"));
        assert!(derive(&text, 4, 4)
            .unwrap_err()
            .to_string()
            .contains("two sockets"));
    }

    #[test]
    fn a_malformed_dump_is_refused() {
        for (text, reason) in [
            ("", "no CPUs"),
            ("1 0 0 0 0 => 1 2 3", "is not MASK"),
            ("1 0 0 0 0 => 1 2 3 x", "is not MASK"),
            ("1 1 0 0 0 => 1 2 3 4", "leaf 0"),
            ("1 0 0 0 0 => 1 2 3 4", "no L3"),
        ] {
            let error = derive(text, 4, 4).unwrap_err().to_string();
            assert!(error.contains(reason), "{text:?} gave {error:?}");
        }
    }
}
