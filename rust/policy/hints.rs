// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What runtimes say through the page. The values are clamped, but they are only claims.

use crate::ThreadLimits;

/// The claims of one process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProcessHints {
    /// Which process, as in [`crate::Thread::pid`].
    pub pid: u32,
    /// It follows a thread target.
    pub malleable: bool,
    /// The most threads it can use. Unless it is malleable, they are a team that meets at barriers.
    pub max_threads: Option<u32>,
    /// The threads it could use right now. 0 if it [is delegated](Self::is_delegated).
    pub desire: Option<u32>,
    /// Its parallel efficiency, where 65,536 is perfect.
    pub efficiency: Option<u32>,
    /// Its periodic demand.
    pub deadline: Option<Deadline>,
    /// The threads on which `efficiency` was measured. Without it, those that it was last given.
    pub efficiency_threads: Option<u32>,
    /// A number that keeps changing while its runtime attends to the target.
    pub heartbeat: Option<u32>,
    /// The number of `deadline`, for [`crate::Answer::serial`].
    pub demand_serial: u32,
}

impl ProcessHints {
    /// Whether its threads run on the target of another process of the application, which also
    /// states their desire. The containers of the job server do.
    pub fn is_delegated(&self) -> bool {
        self.desire == Some(0)
    }

    /// Whether `deadline` was caught half written, and means nothing.
    pub fn is_changing_demand(&self) -> bool {
        self.demand_serial & 1 != 0
    }
}

/// The demand of a parallel real-time task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deadline {
    /// The work in each period.
    pub work_ns: u64,
    /// The critical path of that work; never longer than it.
    pub span_ns: u64,
    /// The period; never 0.
    pub period_ns: u64,
    /// If this is longer, the task is flexible: its period may be stretched that far.
    pub longest_period_ns: u64,
    /// How readily it is stretched, relative to others. 0 counts as 1.
    pub elasticity: u32,
}

/// A greedy scheduler finishes work *C* with span *L* on *m* cores within *(C - L) / m + L*.
impl Deadline {
    /// The fewest cores that finish the work within `period_ns`, if any number does.
    pub fn cores_for(&self, period_ns: u64) -> Option<u32> {
        if self.work_ns <= period_ns {
            return Some(1);
        }
        let slack_ns = period_ns.checked_sub(self.span_ns)?;
        let parallel_ns = self.work_ns.saturating_sub(self.span_ns);
        let cores = parallel_ns.saturating_sub(1).checked_div(slack_ns)?;
        cores.saturating_add(1).try_into().ok()
    }

    /// The period that can be kept on `cores`; never shorter than the one asked for.
    pub fn period_on(&self, cores: u32) -> u64 {
        let parallel_ns = self.work_ns.saturating_sub(self.span_ns);
        let rounded_up = parallel_ns.saturating_add(u64::from(cores).saturating_sub(1));
        let each_ns = rounded_up.checked_div(cores.into()).unwrap_or(u64::MAX);
        each_ns.saturating_add(self.span_ns).max(self.period_ns)
    }
}

/// The claims of one thread. Limits that its user may not set are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadHints {
    /// Its rank for a big core within its application; higher goes first.
    pub big_core_priority: u8,
    /// The most cache ways it wants.
    pub cache_ways_limit: Option<u32>,
    /// The most memory bandwidth it wants, in MB/s.
    pub bandwidth_limit_mbps: Option<u32>,
    /// The loop it has announced.
    pub beacon: Option<Beacon>,
    /// See [`ThreadLimits::group`].
    pub limit_group: Option<u32>,
}

impl ThreadHints {
    /// The limits on cache and bandwidth that it asks for, if any.
    pub fn limits(&self) -> Option<ThreadLimits> {
        self.cache_ways_limit.or(self.bandwidth_limit_mbps)?;
        Some(ThreadLimits {
            ways: None,
            max_ways: self.cache_ways_limit,
            cap_mbps: self.bandwidth_limit_mbps,
            group: self.limit_group,
        })
    }
}

/// A loop that a thread is about to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Beacon {
    /// Whether it reuses its data, or streams through it.
    pub reuses: bool,
    /// The memory it touches.
    pub footprint_bytes: u64,
    /// How long it is expected to take.
    pub duration_ns: u64,
    /// The figures are what is usual for the loop, and do not follow from its bounds.
    pub is_expected: bool,
    /// The thread does not begin until [`crate::Plan::admit`] lets it.
    pub waits: bool,
    /// Tells it from the thread's earlier ones.
    pub serial: u32,
}
