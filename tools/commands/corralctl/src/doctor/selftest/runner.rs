// SPDX-License-Identifier: GPL-2.0

//! Runs microbenchmarks on chosen CPUs, sized by their caches, and tells how fast they go.

use super::{
    cores::Counts,
    microbenchmark::{Loop, Microbenchmark, BATCH_STEPS},
};
use crate::{
    doctor::{hardware::last_cache, Hardware, System},
    instrument::Instrument,
    snapshot::{Group, Purpose, Snapshot},
    sysfs,
};
use anyhow::{anyhow, Context, Result};
use corral::{Cache, CpuSet};
use corral_control::{Interruption, Transaction};
use procfs::{Current, Meminfo};
use rustix::thread::{sched_setaffinity, CpuSet as Affinity};
use std::{
    fs,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread::{self, ScopedJoinHandle},
    time::{Duration, Instant},
};

const TESTBED: &str = "/sys/kernel/corral_testbed";
/// A speed is the median of so many slices, which leaves out warming up and a disturbance.
const SLICES: usize = 5;
const SLICE: Duration = Duration::from_millis(40);
/// Assumed where neither Corral nor Linux gives the size of the cache.
const USUAL_CACHE_BYTES: usize = 16 << 20;
/// A stream is so many times as large as its cache, so that nearly all of it misses.
const STREAM_MULTIPLE: usize = 8;
/// A stream takes at most this part of the available memory.
const MEMORY_DIVISOR: usize = 4;

pub(super) struct Runner {
    pub(super) hardware: Hardware,
    /// All that is to be put back after the last test.
    pub(super) changes: Transaction,
    /// The testbed counts what a thread's profile says, and none of that shows on the clock.
    pub(super) follows_profiles: bool,
    /// `peak_mbps` as the self-test found it.
    pub(super) earlier_peak_mbps: Option<u32>,
    /// Empty until the profiler has run.
    pub(super) caches: Vec<Cache>,
    /// What was counted for arithmetic, with the CPU it ran on.
    pub(super) recorded: Vec<(u32, Counts)>,
    interruption: Interruption,
    /// The CPUs that both Corral and this process may use: the big ones, then the others.
    cpus: [Vec<u32>; 2],
    /// Those of them that share a cache and a node.
    groups: Vec<Group>,
}

/// The steps of one running loop. It has its cache lines to itself.
#[derive(Default)]
#[repr(align(128))]
struct Steps(AtomicU64);

/// Watches loops while they run.
pub(super) struct Meter<'a> {
    steps: &'a [Steps],
    interruption: &'a Interruption,
}

impl Meter<'_> {
    fn total(&self) -> u64 {
        self.steps.iter().map(|steps| steps.0.load(Relaxed)).sum()
    }

    /// The steps per second of all loops together, over the next `duration`.
    pub(super) fn speed_over(&self, duration: Duration) -> Result<f64> {
        self.interruption.check()?;
        let (start, before) = (Instant::now(), self.total());
        thread::sleep(duration);
        Ok((self.total() - before) as f64 / start.elapsed().as_secs_f64())
    }

    /// The same as the median of a few slices.
    pub(super) fn speed(&self) -> Result<f64> {
        let mut speeds = [0.0; SLICES];
        for speed in &mut speeds {
            *speed = self.speed_over(SLICE)?;
        }
        speeds.sort_by(f64::total_cmp);
        Ok(speeds[SLICES / 2])
    }

    /// Returns once the loops have taken so many more `steps`.
    pub(super) fn await_steps(&self, steps: usize) -> Result<()> {
        let awaited = self.total() + steps as u64;
        while self.total() < awaited {
            self.speed_over(SLICE / 4)?;
        }
        Ok(())
    }
}

fn pin(cpu: u32) -> Result<()> {
    let mut affinity = Affinity::new();
    affinity.set(cpu as usize);
    sched_setaffinity(None, &affinity).with_context(|| format!("cannot move to CPU {cpu}"))
}

fn join<R>(thread: ScopedJoinHandle<'_, Result<R>>) -> Result<R> {
    thread.join().map_err(|_| anyhow!("a thread panicked"))?
}

/// Does `work` in a new thread on `cpu`.
pub(super) fn on_cpu<R: Send>(cpu: u32, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    let work = || pin(cpu).and_then(|()| work());
    thread::scope(|scope| join(thread::Builder::new().spawn_scoped(scope, work)?))
}

/// A loop for `cpu`, with `bytes` of the memory that is nearest to it.
pub(super) fn prepare(benchmark: Microbenchmark, cpu: u32, bytes: usize) -> Result<Loop> {
    on_cpu(cpu, || Ok(Loop::new(benchmark, Some(cpu), bytes)))
}

impl Runner {
    /// Loads the module and stops the plugins.
    pub(super) fn new(interruption: Interruption) -> Result<Self> {
        let mut changes = Transaction::default();
        changes.load_core()?;
        changes.activate(&[])?;
        let earlier_peak_mbps = sysfs::read::<String>("peak_mbps")?.parse().ok();
        changes.set("peak_mbps", "auto")?;
        changes.set("group_by", "auto")?;

        let machine = Snapshot::require(Purpose::Status)?;
        let device = sysfs::open_device()?.context("Corral is not loaded")?;
        let allowed = machine.cpus.intersection(&device.own_affinity(0)?);
        let is_big = |&cpu: &u32| machine.big_cpus.contains(cpu);
        let (big, mut small): (Vec<_>, Vec<_>) = allowed.iter().partition(is_big);
        // The recorder takes slow cores for small ones only where there are no others.
        small.sort_by_key(|&cpu| !machine.slow_cpus.contains(cpu));
        Ok(Self {
            hardware: Hardware::of_this_machine(),
            changes,
            follows_profiles: machine.peak_mbps_source == "modelled",
            earlier_peak_mbps,
            caches: Vec::new(),
            recorded: Vec::new(),
            interruption,
            cpus: [big, small],
            groups: machine.groups,
        })
    }

    /// The last of each, since the first CPU gets the most interrupts.
    pub(super) fn big_and_small(&self) -> Option<[u32; 2]> {
        Some([*self.cpus[0].last()?, *self.cpus[1].last()?])
    }

    pub(super) fn any_two(&self) -> Option<[u32; 2]> {
        self.cpus.concat().last_chunk().copied()
    }

    pub(super) fn fastest(&self) -> Result<u32> {
        let cpu = self.cpus.iter().find_map(|cpus| cpus.last().copied());
        cpu.context("this process may use none of the CPUs in `cpus`")
    }

    fn may_use(&self, cpu: u32) -> bool {
        self.cpus.iter().any(|cpus| cpus.contains(&cpu))
    }

    fn groups_with_cache(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(|group| group.cache.is_some())
    }

    /// Each node that this process may use, with one of its CPUs.
    pub(super) fn nodes(&self) -> Vec<(u32, u32)> {
        let last = |group: &Group| {
            let cpu = group.cpus.iter().filter(|&cpu| self.may_use(cpu)).last()?;
            Some((group.node.unwrap_or(0), cpu))
        };
        let mut nodes = Vec::from_iter(self.groups_with_cache().filter_map(last));
        nodes.sort();
        nodes.dedup_by_key(|(node, _)| *node);
        nodes
    }

    /// The CPUs of the socket that has the most, unless this process may use only some of them.
    pub(super) fn widest_socket(&self) -> Option<CpuSet> {
        let socket_of = |group: &Group| {
            let peers = self
                .groups_with_cache()
                .filter(|peer| peer.socket == group.socket);
            peers.fold(CpuSet::default(), |cpus, peer| cpus.union(&peer.cpus))
        };
        let widest = self.groups.iter().map(socket_of).max_by_key(CpuSet::len);
        widest.filter(|cpus| !cpus.is_empty() && cpus.iter().all(|cpu| self.may_use(cpu)))
    }

    /// The CPUs that share a cache and a node with `cpu`.
    pub(super) fn group_of(&self, cpu: u32) -> Result<&Group> {
        let group = self.groups.iter().find(|group| group.cpus.contains(cpu));
        group.with_context(|| format!("CPU {cpu} is in no group"))
    }

    /// Activates the profiler, with all ways and no cap.
    pub(super) fn profiler(&mut self) -> Result<Instrument> {
        // It stays loaded for the next test, and its parameters are put back after the last.
        self.changes.load("profiler")?;
        self.changes.set_parameter("profiler", "ways", "32")?;
        self.changes.set_parameter("profiler", "cap_mbps", "0")?;
        let profiler = Instrument::activate("profiler")?;
        let device = sysfs::open_device()?.context("Corral is not loaded")?;
        self.caches = device.caches()?;
        Ok(profiler)
    }

    /// The part of its last-level cache that `cpu` fills from the memory of its own node. Sub-NUMA
    /// clustering divides a cache between nodes.
    pub(super) fn cache_bytes(&self, cpu: u32) -> Result<usize> {
        let cache = self.caches.iter().find(|cache| cache.cpus.contains(cpu));
        let by_corral = cache.and_then(|cache| Some(cache.way_bytes? * u64::from(cache.ways)));
        let by_linux = || {
            let size = last_cache(&System("/".into()), &format!("cpu{cpu}"), "size")?;
            Some(size.strip_suffix('K')?.parse::<u64>().ok()? << 10)
        };
        let bytes = by_corral.or_else(by_linux);
        let id = self.group_of(cpu)?.cache;
        let nodes = self.groups.iter().filter(|group| group.cache == id).count();
        Ok(bytes.map_or(USUAL_CACHE_BYTES, |bytes| bytes as usize) / nodes)
    }

    /// The bytes for streams that are to miss in caches of `cache_bytes` together.
    pub(super) fn stream_bytes(cache_bytes: usize) -> Result<usize> {
        let bytes = cache_bytes * STREAM_MULTIPLE;
        let available = Meminfo::current()?.mem_available.unwrap_or(u64::MAX) as usize;
        let fits = (bytes <= available / MEMORY_DIVISOR).then_some(bytes);
        fits.with_context(|| format!("it needs {} MiB, and memory is short", bytes >> 20))
    }

    /// A loop on `cpu` that goes to memory for each line.
    pub(super) fn prepare_stream(&self, cpu: u32) -> Result<Loop> {
        let bytes = Self::stream_bytes(self.cache_bytes(cpu)?)?;
        prepare(Microbenchmark::Read, cpu, bytes)
    }

    /// The steps per second of `work`, by the clock.
    pub(super) fn time(&self, work: &mut Loop) -> Result<f64> {
        self.while_running([work], |meter| meter.speed())
    }

    /// Runs each of `loops` in a new thread until `watch` returns.
    pub(super) fn while_running<'a, R>(
        &self,
        loops: impl IntoIterator<Item = &'a mut Loop>,
        watch: impl FnOnce(&Meter<'_>) -> Result<R>,
    ) -> Result<R> {
        let loops = Vec::from_iter(loops);
        let steps = Vec::from_iter(loops.iter().map(|_| Steps::default()));
        let (is_over, follows_profiles) = (AtomicBool::new(false), self.follows_profiles);
        let run = |work: &mut Loop, steps: &Steps| {
            work.cpu.map_or(Ok(()), pin)?;
            if follows_profiles {
                describe_to_testbed(work.benchmark).context("the testbed refused the loop")?;
            }
            while !is_over.load(Relaxed) {
                work.run_batch();
                steps.0.fetch_add(BATCH_STEPS as u64, Relaxed);
            }
            Ok(())
        };
        let meter = Meter {
            steps: &steps,
            interruption: &self.interruption,
        };
        thread::scope(|scope| {
            let mut threads = Vec::new();
            let start_and_watch = || {
                for (work, steps) in loops.into_iter().zip(&steps) {
                    let thread = thread::Builder::new().spawn_scoped(scope, || run(work, steps))?;
                    while steps.0.load(Relaxed) == 0 && !thread.is_finished() {
                        thread::sleep(Duration::from_millis(1));
                    }
                    // A loop ends early only with an error.
                    if thread.is_finished() {
                        join(thread)?;
                    } else {
                        threads.push(thread);
                    }
                }
                watch(&meter)
            };
            let result = start_and_watch();
            is_over.store(true, Relaxed);
            threads.into_iter().try_for_each(join).and(result)
        })
    }
}

/// The testbed does not see what a thread executes, so the thread says what kind of loop it is.
/// What the loop then gets still depends on the masks and the CPUs that it is really given.
fn describe_to_testbed(benchmark: Microbenchmark) -> std::io::Result<()> {
    let (file, name, description) = match benchmark {
        Microbenchmark::Chase => ("profile", "selftest_chase", "0.25,10,1000 1,1,100"),
        _ => ("trace", "selftest_compute", "1000000000000 2"),
    };
    fs::write(format!("{TESTBED}/{file}"), format!("{name} {description}"))?;
    fs::write(format!("{TESTBED}/bind"), name)
}
