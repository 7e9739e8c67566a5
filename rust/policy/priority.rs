// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What Linux has been told about a thread's claim to CPU time: its class, nice value and cgroup.

use crate::Fixed;

/// The part of the scheduler that runs a thread, from the least urgent to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SchedClass {
    /// `SCHED_IDLE`.
    Idle,
    /// `SCHED_OTHER`, `SCHED_BATCH` or `SCHED_EXT`.
    #[default]
    Normal,
    /// `SCHED_FIFO`, `SCHED_RR` or `SCHED_DEADLINE`. Weights and quotas do not apply.
    RealTime,
}

/// The scheduling settings of one thread. The default is that of an ordinary thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Priority {
    /// Its scheduling class.
    pub class: SchedClass,
    /// From -20 to 19.
    pub nice: i8,
    /// Its nearest cgroup that has the CPU controller. `None` is the root.
    pub cgroup: Option<CgroupId>,
}

/// Names a cgroup, as its inode number does. A child's is higher than its parent's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CgroupId(pub u64);

/// The settings of the CPU controller in one cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cgroup {
    /// Its name in [`Priority::cgroup`].
    pub id: CgroupId,
    /// `None` is the root.
    pub parent: Option<CgroupId>,
    /// `cpu.weight`, from 1 to 10,000. It counts only against the parent's other children.
    pub weight: u32,
    /// `cpu.idle`.
    pub is_idle: bool,
    /// `cpu.max`, as a number of CPUs. It bounds all threads below the cgroup together.
    pub quota: Option<Fixed>,
}

/// The scheduler's weight for `SCHED_IDLE` and `cpu.idle`.
const IDLE_WEIGHT: u32 = 3;
/// The scheduler's weights for the nice values from -20 to 19.
const NICE_WEIGHTS: [u32; 40] = [
    88761, 71755, 56483, 46273, 36291, 29154, 23254, 18705, 14949, 11916, 9548, 7620, 6100, 4904,
    3906, 3121, 2501, 1991, 1586, 1277, 1024, 820, 655, 526, 423, 335, 272, 215, 172, 137, 110, 87,
    70, 56, 45, 36, 29, 23, 18, 15,
];

impl Priority {
    /// The thread's weight within its cgroup, where nice 0 has 1,024.
    pub fn load_weight(&self) -> u32 {
        let by_nice = NICE_WEIGHTS.get(self.nice.saturating_add(20) as usize);
        match (self.class, by_nice) {
            (SchedClass::Idle, _) | (_, None) => IDLE_WEIGHT,
            (_, Some(&weight)) => weight,
        }
    }
}

impl Cgroup {
    /// A view shows a cgroup that is deeper than this as its ancestor at this depth.
    pub const MAX_DEPTH: usize = 16;

    /// Its weight within its parent, in the unit of [`Priority::load_weight`].
    pub fn load_weight(&self) -> u32 {
        if self.is_idle {
            return IDLE_WEIGHT;
        }
        self.weight.saturating_mul(1024) / 100
    }
}

/// The scheduling attributes that a plan sets, as `sched_setattr` has them. For each that is
/// `None` the thread keeps its own, and it gets its own back once a plan leaves one out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SchedAttr {
    /// [`SchedClass::Idle`] or [`SchedClass::Normal`].
    pub class: Option<SchedClass>,
    /// From -20 to 19.
    pub nice: Option<i8>,
    /// The time slice, from 0.1 to 100 ms. A thread with a shorter one preempts sooner.
    pub slice_ns: Option<u32>,
    /// The least utilisation that the scheduler and the frequency governor assume, up to 1,024.
    /// The two clamps do nothing on a kernel without `CONFIG_UCLAMP_TASK`.
    pub util_min: Option<u32>,
    /// The most.
    pub util_max: Option<u32>,
}

impl SchedAttr {
    /// Changes nothing.
    pub const NONE: Self = Self {
        class: None,
        nice: None,
        slice_ns: None,
        util_min: None,
        util_max: None,
    };

    /// `SCHED_IDLE`: the thread runs on what the others of its cgroup leave.
    pub const IDLE: Self = Self {
        class: Some(SchedClass::Idle),
        ..Self::NONE
    };

    /// Sets only the nice value.
    pub const fn nice(nice: i8) -> Self {
        Self {
            nice: Some(nice),
            ..Self::NONE
        }
    }

    pub(crate) fn is_in_range(&self) -> bool {
        const FULL_UTILISATION: u32 = 1024;
        let util_max = self.util_max.unwrap_or(FULL_UTILISATION);
        self.class != Some(SchedClass::RealTime)
            && (-20..=19).contains(&self.nice.unwrap_or(0))
            && self
                .slice_ns
                .is_none_or(|ns| (100_000..=100_000_000).contains(&ns))
            && self.util_min.unwrap_or(0) <= util_max
            && util_max <= FULL_UTILISATION
    }
}
