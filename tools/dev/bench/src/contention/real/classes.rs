// SPDX-License-Identifier: GPL-2.0

//! Runs each program alone with few ways and with all, and classes it by LFOC+'s rules.

use super::{machine::Machine, programs};
use crate::contention::STREAMING_THRESHOLD;
use crate::figures::{print_table, row};
use crate::testbed;
use anyhow::{Context, Error, Result};
use corral_algorithms::Class;
use corral_harness::launch::set_affinity;
use corral_policy::{Fixed, Point, Profile};
use perf_event_open_sys::{bindings as perf, perf_event_open};
use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read};
use std::os::fd::FromRawFd;

const CPU: usize = 0;
const ALL_WAYS: u32 = 11;
/// The rules look at one way, and at the slowdown from two ways on, which is greatest at two.
const WAYS: [u32; 3] = [1, 2, ALL_WAYS];
/// The register with the mask of the class of service that all tasks are in.
const MASK_REGISTER: u32 = 0xc90;
/// Several times the size of the cache.
const FILLER_BYTES: usize = 8 << 20;

/// Counts one kind of event on [`CPU`], for all tasks.
struct Counter(File);

impl Counter {
    fn open(event: u32) -> Result<Self> {
        let mut attributes = perf::perf_event_attr::default();
        attributes.type_ = perf::PERF_TYPE_HARDWARE;
        attributes.size = size_of_val(&attributes) as u32;
        attributes.config = event.into();
        let (all_tasks, no_group, flags) = (-1, -1, perf::PERF_FLAG_FD_CLOEXEC.into());
        // SAFETY: `attributes` is as long as it says, and outlives the call.
        let fd =
            unsafe { perf_event_open(&mut attributes, all_tasks, CPU as i32, no_group, flags) };
        if fd < 0 {
            return Err(io::Error::last_os_error()).context("cannot open a counter");
        }
        // SAFETY: The descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { File::from_raw_fd(fd) }))
    }

    fn read(mut self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.0.read_exact(&mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }
}

fn set_ways(ways: u32) -> Result<()> {
    let mask = (1 << ways) - 1;
    testbed::write("msr", &format!("{CPU} {MASK_REGISTER} {mask}"))
}

/// The seconds of one run with so many `ways`, and its rates.
fn measure(machine: &mut Machine, name: &str, ways: u32, filler: &[u8]) -> Result<(f64, Point)> {
    // A mask limits only fills, so the program would go on hitting lines of its last run.
    black_box(filler.iter().step_by(64).max());
    set_ways(ways)?;
    let instructions = Counter::open(perf::PERF_COUNT_HW_INSTRUCTIONS)?;
    let cycles = Counter::open(perf::PERF_COUNT_HW_CPU_CYCLES)?;
    let misses = Counter::open(perf::PERF_COUNT_HW_CACHE_MISSES)?;
    let seconds = machine.once(name)?;
    let (instructions, cycles, misses) = (instructions.read()?, cycles.read()?, misses.read()?);
    set_ways(ALL_WAYS)?;
    let point = Point {
        ipc: Fixed::ratio(instructions, cycles),
        misses_per_kilocycle: Fixed::ratio(1000 * misses, cycles),
        bandwidth_mbps: Fixed::ZERO,
    };
    Ok((seconds, point))
}

pub fn print(machine: &mut Machine) -> Result<()> {
    set_affinity(CPU..CPU + 1)?;
    let filler = vec![1; FILLER_BYTES];
    let mut rows = vec![row!["program", "seconds", "IPC", "slowdown at 1", "at 2"]];
    rows[0].extend(row!["misses at 1", "at 2", "at 11", "class", "drawn as"]);
    for (drawn_as, program) in programs::single_threaded() {
        machine.warm_up(program.name)?;
        let runs = WAYS.map(|ways| measure(machine, program.name, ways, &filler));
        let runs = runs.into_iter().collect::<Result<Vec<_>>>()?;
        let profile = Profile::new(runs.iter().map(|run| run.1)).map_err(Error::msg)?;
        let (seconds, with_all_ways) = runs[WAYS.len() - 1];

        let mut numbers = vec![with_all_ways.ipc];
        numbers.extend(&profile.slowdown.values()[..WAYS.len() - 1]);
        numbers.extend(profile.misses_per_kilocycle.values());
        let mut row = row![program.name, format!("{seconds:.3}")];
        row.extend(
            numbers
                .iter()
                .map(|&number| format!("{:.2}", f64::from(number))),
        );
        row.extend(row![
            Class::of(&profile, STREAMING_THRESHOLD).name(),
            drawn_as.name()
        ]);
        rows.push(row);
    }
    print_table(
        "Alone with so many ways; misses are per 1,000 cycles (modelled)",
        rows,
    )
}
