// SPDX-License-Identifier: GPL-2.0

//! Measures the memory bandwidth of some CPUs, with a thread on each that streams through a buffer.
//!
//! A thread reads all of its buffer and modifies half of it, so there are two reads for each
//! write-back, as in a copy. The threads add their traffic to common intervals of time. An interval
//! counts only if most of them were running, since the buffers of a few could stay in the cache.

use crate::{deferred::NICE, machine::Topology, time::now_ns};
use corral_policy::{Cpu, CpuSet, List};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc, Completion,
    },
    time::{delay::fsleep, Delta},
};
use kernel_ext::{
    affinity,
    gfp::__GFP_NORETRY,
    kthread::{cond_resched, Body, KThread},
    local_page::{available_bytes, LocalPage},
};

const INTERVAL_NS: u64 = 5_000_000;
/// The measurement ends after so many good intervals in which every thread had its buffer.
const WANTED_INTERVALS: usize = 6;
const MIN_INTERVALS: usize = 3;
/// It ends after so many in any case, which is a second.
const MAX_INTERVALS: usize = 200;
/// The buffers are so many times the size of the L3s. The L2s may hold as much again as those.
const CACHE_MULTIPLE: u64 = 8;
const MIN_CACHE_MULTIPLE: u64 = 3;
/// The buffers take at most this part of the available memory.
const MEMORY_DIVISOR: u64 = 8;
/// A thread looks at the clock after each chunk of so many pages.
const CHUNK_PAGES: usize = 16;
const CHUNK_TRAFFIC_BYTES: u64 = (CHUNK_PAGES * PAGE_SIZE * 3 / 2) as u64;
/// A thread whose chunk took longer than this has been preempted.
const MAX_CHUNK_NS: u64 = 1_000_000;

const NO_CACHE: &str = "the processor reports no L3 cache for the usable CPUs";
const NO_MEMORY: &str = "too little memory was free";
const TOO_BUSY: &str = "other tasks or the hypervisor kept the CPUs too busy";

/// What the threads did in one interval.
struct Interval {
    traffic_bytes: Atomic<u64>,
    run_time_ns: Atomic<u64>,
}

/// What the threads share.
#[pin_data]
struct Run {
    threads: usize,
    intervals: List<Interval>,
    /// Threads wait for this, so that they keep no CPU from the creation of the others.
    #[pin]
    started: Completion,
    start_ns: Atomic<u64>,
    threads_without_buffer: Atomic<usize>,
    /// The first interval in which every thread had its buffer.
    first_complete: Atomic<usize>,
    lacks_memory: AtomicFlag,
    is_over: AtomicFlag,
}

impl Run {
    fn new(threads: usize) -> Result<Arc<Self>> {
        let intervals = List::collect((0..MAX_INTERVALS).map(|_| Interval {
            traffic_bytes: Atomic::new(0),
            run_time_ns: Atomic::new(0),
        }))?;
        let run = pin_init!(Self {
            intervals,
            started <- Completion::new(),
            start_ns: Atomic::new(0),
            threads_without_buffer: Atomic::new(threads),
            threads,
            first_complete: Atomic::new(MAX_INTERVALS),
            lacks_memory: AtomicFlag::new(false),
            is_over: AtomicFlag::new(false),
        });
        Arc::pin_init(run, GFP_KERNEL)
    }

    fn interval_at(&self, time_ns: u64) -> usize {
        (time_ns.saturating_sub(self.start_ns.load(Relaxed)) / INTERVAL_NS) as usize
    }

    fn is_over(&self) -> bool {
        self.is_over.load(Relaxed) || self.interval_at(now_ns()) >= MAX_INTERVALS
    }

    /// The traffic of each of `intervals` in which the threads ran for two thirds of the time.
    fn good_traffic<'a>(&self, intervals: &'a [Interval]) -> impl Iterator<Item = u64> + 'a {
        let min_run_time_ns = self.threads as u64 * INTERVAL_NS * 2 / 3;
        let is_good =
            move |interval: &&Interval| interval.run_time_ns.load(Relaxed) >= min_run_time_ns;
        let good = intervals.iter().filter(is_good);
        good.map(|interval| interval.traffic_bytes.load(Relaxed))
    }

    /// Adds one thread's part of an interval that has ended, and ends the run if that is enough.
    fn add(&self, index: usize, traffic_bytes: u64, run_time_ns: u64) {
        if let Some(interval) = self.intervals.get(index) {
            interval.traffic_bytes.add(traffic_bytes, Relaxed);
            interval.run_time_ns.add(run_time_ns, Relaxed);
        }
        let complete = self.intervals.get(self.first_complete.load(Relaxed)..index);
        if self.good_traffic(complete.unwrap_or_default()).count() >= WANTED_INTERVALS {
            self.is_over.store(true, Relaxed);
        }
    }

    /// That of the second best interval. Other programs can only lower an interval's traffic, but
    /// the best one may have begun with the buffers in the cache.
    fn mbps(&self) -> Result<u32, &'static str> {
        let mut traffic = List::collect(self.good_traffic(&self.intervals)).or(Err(NO_MEMORY))?;
        traffic.sort_by_key(|&bytes| bytes);
        match *traffic {
            _ if self.lacks_memory.load(Relaxed) => Err(NO_MEMORY),
            [.., bytes, _] if traffic.len() >= MIN_INTERVALS => {
                Ok((bytes * 1000 / INTERVAL_NS) as u32)
            }
            _ => Err(TOO_BUSY),
        }
    }
}

/// The thread for one CPU.
struct Streamer {
    run: Arc<Run>,
    cpu: Cpu,
    pages: usize,
}

impl Streamer {
    /// The buffer is short if the run has ended meanwhile.
    fn allocate(&self) -> Result<KVVec<LocalPage>> {
        let flags = GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN;
        let mut buffer = KVVec::with_capacity(self.pages, flags)?;
        while buffer.len() < self.pages && !self.run.is_over() {
            buffer.push_within_capacity(LocalPage::new()?)?;
            cond_resched();
        }
        if self
            .run
            .threads_without_buffer
            .fetch_add(usize::MAX, Relaxed)
            == 1
        {
            let next = self.run.interval_at(now_ns()) + 1;
            self.run.first_complete.store(next, Relaxed);
        }
        Ok(buffer)
    }

    fn stream(&self, buffer: &mut [LocalPage]) {
        let (run, mut last_ns) = (&self.run, now_ns());
        let (mut index, mut traffic_bytes, mut run_time_ns) = (run.interval_at(last_ns), 0, 0);
        while !run.is_over() {
            for chunk in buffer.chunks_exact_mut(CHUNK_PAGES) {
                for pair in chunk.chunks_exact_mut(2) {
                    pair[0].read_lines();
                    pair[1].modify_lines();
                }
                cond_resched();
                let time_ns = now_ns();
                if run.interval_at(time_ns) != index {
                    run.add(index, traffic_bytes, run_time_ns);
                    (index, traffic_bytes, run_time_ns) = (run.interval_at(time_ns), 0, 0);
                    if run.is_over() {
                        return;
                    }
                }
                traffic_bytes += CHUNK_TRAFFIC_BYTES;
                if time_ns - last_ns <= MAX_CHUNK_NS {
                    run_time_ns += time_ns - last_ns;
                }
                last_ns = time_ns;
            }
        }
    }
}

impl Body for Streamer {
    fn run(&self) {
        self.run.started.wait_for_completion();
        // A CPU that has gone offline counts as one that is busy.
        let cpus = CpuSet::from_iter([self.cpu]);
        if self.run.is_over() || affinity::set(current!(), &cpus.0).is_err() {
            return;
        }
        match self.allocate() {
            Ok(mut buffer) => {
                self.stream(&mut buffer);
                while buffer.pop().is_some() {
                    cond_resched();
                }
            }
            Err(_) => {
                self.run.lacks_memory.store(true, Relaxed);
                self.run.is_over.store(true, Relaxed);
            }
        }
    }
}

/// Each of `cpus` that has an L3, with the pages of its buffer.
fn size_buffers(topology: &Topology, cpus: &CpuSet) -> Result<List<(Cpu, usize)>, &'static str> {
    let mut shares = List::new();
    for cache in &topology.caches {
        let users = cache.cpus & *cpus;
        for cpu in users.iter() {
            let bytes = topology.core(cpu).cache_bytes.ok_or(NO_CACHE)? / u64::from(users.count());
            shares.push((cpu, bytes)).or(Err(NO_MEMORY))?;
        }
    }
    let cache_bytes = shares.iter().map(|(_, bytes)| bytes).sum();
    let affordable = (available_bytes() / MEMORY_DIVISOR).checked_div(cache_bytes);
    let multiple = affordable.ok_or(NO_CACHE)?.min(CACHE_MULTIPLE);
    if multiple < MIN_CACHE_MULTIPLE {
        return Err(NO_MEMORY);
    }
    let pages = |bytes| ((bytes * multiple) as usize / PAGE_SIZE + 1).next_multiple_of(CHUNK_PAGES);
    List::collect(shares.iter().map(|&(cpu, bytes)| (cpu, pages(bytes)))).or(Err(NO_MEMORY))
}

/// The traffic in MB/s that `cpus` can cause together, or why that is not known.
pub(super) fn measure(
    topology: &Topology,
    cpus: &CpuSet,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<u32, &'static str> {
    let buffers = size_buffers(topology, cpus)?;
    let run = Run::new(buffers.len()).or(Err(NO_MEMORY))?;
    let mut threads = KVec::with_capacity(buffers.len(), GFP_KERNEL).or(Err(NO_MEMORY))?;
    let spawned = buffers.iter().try_for_each(|&(cpu, pages)| -> Result {
        let run = run.clone();
        let streamer = Arc::new(Streamer { run, cpu, pages }, GFP_KERNEL)?;
        Ok(threads.push_within_capacity(KThread::spawn(c"corral_peak", NICE, streamer)?)?)
    });
    run.is_over.store(spawned.is_err(), Relaxed);
    run.start_ns.store(now_ns(), Relaxed);
    run.started.complete_all();
    while !run.is_over() && !is_cancelled() {
        fsleep(Delta::from_nanos(INTERVAL_NS as i64));
    }
    run.is_over.store(true, Relaxed);
    // Joining must not wait for a CPU that a real-time task occupies.
    for thread in &threads {
        let _ = affinity::set(thread.task(), &topology.usable.0);
    }
    drop(threads);
    spawned.or(Err(NO_MEMORY))?;
    run.mbps()
}
