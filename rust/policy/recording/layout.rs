// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The order of every field and the number of every variant.
//!
//! The patterns are exhaustive, so a field or variant that is missing here does not compile.
//! Any change here makes a new [`super::VERSION`], beside which the old ones must still be read.
//! A field marked `since` a version has its default in older ones.

#[cfg(not(MODULE))]
use super::decode::{Damage, Decode, Reader};
use super::{
    encode::{Encode, Writer},
    Outcome, Record,
};
use crate::{topology::Location, *};

#[cfg(not(MODULE))]
macro_rules! read_field {
    ($from:ident) => {
        $from.read()?
    };
    ($from:ident, $version:literal) => {
        $from.read_since($version)?
    };
}

macro_rules! structs {
    ($(
        $name:ident $({ $($field:ident $(since $version:literal)?),* })? $(($item:ident))?;
    )*) => {$(
        impl Encode for $name {
            fn encode(&self, out: &mut Writer<'_>) {
                let Self $({ $($field),* })? $(($item))? = self;
                $($($field.encode(out);)*)?
                $($item.encode(out);)?
            }
        }

        #[cfg(not(MODULE))]
        impl Decode for $name {
            fn decode(from: &mut Reader<'_>) -> core::result::Result<Self, Damage> {
                $($(let $field = read_field!(from $(, $version)?);)*)?
                $(let $item = from.read()?;)?
                Ok(Self $({ $($field),* })? $(($item))?)
            }
        }
    )*};
}

macro_rules! enums {
    ($($name:ident $(<$($generic:ident),*>)? {
        $($tag:literal $variant:ident $({ $($field:ident),* })? $(($item:ident))?,)*
    })*) => {$(
        impl $(<$($generic: Encode),*>)? Encode for $name $(<$($generic),*>)? {
            fn encode(&self, out: &mut Writer<'_>) {
                match self {$(
                    Self::$variant $({ $($field),* })? $(($item))? => {
                        out.number($tag);
                        $($($field.encode(out);)*)?
                        $($item.encode(out);)?
                    }
                )*}
            }
        }

        #[cfg(not(MODULE))]
        impl $(<$($generic: Decode),*>)? Decode for $name $(<$($generic),*>)? {
            fn decode(from: &mut Reader<'_>) -> core::result::Result<Self, Damage> {
                match from.read::<u64>()? {
                    $($tag => {
                        $($(let $field = from.read()?;)*)?
                        $(let $item = from.read()?;)?
                        Ok(Self::$variant $({ $($field),* })? $(($item))?)
                    })*
                    _ => Err(Damage(concat!("has an unknown kind of ", stringify!($name)))),
                }
            }
        }
    )*};
}

enums! {
    Record<Text, V, Events, P> {
        0 Start { plugin, subscriptions, counting, missed, view },
        1 Setting { name, value },
        2 File { name, text },
        3 Question { dropped, events, view },
        4 Answer { duration_ns, outcome },
        5 Gap { plugin, reason },
        6 Stop { reason },
        7 End,
    }
    Outcome<Text, P> { 0 Planned(plan), 1 Failed(error), 2 OutOfMemory, }
    EventKind {
        0 Fork { new_application }, 1 Exec, 2 Active, 3 Inactive, 4 Migrate { from, to },
        5 Tick { cpu }, 6 Exit, 7 Free { last_thread }, 8 Sample,
    }
    PerfEvent {
        0 Instructions, 1 Cycles, 2 CacheReferences, 3 CacheMisses, 4 Branches, 5 BranchMisses,
        6 L1Loads, 7 FrontendStalls, 8 BackendStalls, 9 Raw(config),
    }
    Length { 0 RunTimeNs(ns), 1 Instructions(count), }
    CoreType { 0 Big, 1 Small, }
    SchedClass { 0 Normal, 1 Idle, 2 RealTime, }
    Role { 0 Lender, 1 Borrower, }
    Lenders { 0 Managed, 1 All, }
}

structs! {
    View {
        now_ns, window_ns, window_ends, cpus, big_cpus, slow_cpus, sibling_cpus, class_scores,
        groups, caches, facilities, applications, unmanaged_ns since 2, cache_bytes since 4,
        siblings since 5, cgroups since 5, unmanaged since 5, nodes since 5, awake since 5,
        peak_mbps since 7
    };
    Cgroup { id, parent, weight, is_idle, quota };
    UnmanagedLoad { cpu, runnable_ns, priority };
    Priority { class, nice, cgroup };
    ClassScores { big, small };
    Group { id, cpus, location, cache_bytes since 7, private_bytes since 8 };
    Node { id, cpus, distances };
    Location { cache, node, socket, core_type };
    Cache { id, cpus, ways, way_bytes, shareable, sparse_masks, classes, peak_mbps, socket since 7 };
    Application {
        id, user, threads, allowed, activity, hints, samples, occupancy_bytes, bandwidth_mbps,
        profile, sleepers since 5, name since 5, cgroup since 5, weight since 5, quota since 5,
        role since 5, yields since 6, usage since 6, memory since 7
    };
    Memory { node, is_fixed };
    Usage { run_ns, spin_ns, sleeps, preemptions };
    Thread {
        id, pid, is_main, cpu, allowed, movable, runnable, run_time_ns, hints, speedup,
        priority since 5, wait_ns since 5
    };
    ThreadHints {
        big_core_priority, cache_ways_limit, bandwidth_limit_mbps, beacon, limit_group since 5
    };
    Beacon { reuses, footprint_bytes, duration_ns, is_expected since 4, waits since 4, serial since 4 };
    ProcessHints {
        pid, malleable, max_threads, desire, efficiency, deadline, efficiency_threads since 2,
        heartbeat since 2, demand_serial since 3
    };
    Deadline { work_ns, span_ns, period_ns, longest_period_ns since 3, elasticity since 3 };
    Sample {
        thread, core_type, tag, run_time_ns, thread_class, events, counts, occupancy_bytes since 7
    };
    Point { ipc, misses_per_kilocycle, bandwidth_mbps };
    Event { thread, application, kind, at_ns since 5 };
    Counting { big, small, window };
    Window { length, tag, urgent };

    Plan {
        grants, threads, allotments, windows, sensors, wants_follow_up, gates_beacons since 4,
        admissions since 4, priorities since 5, thread_priorities since 5, thread_limits since 5,
        default_alarm since 5, decide_at_ns since 5, precedences since 6, lends_siblings since 6,
        suspensions since 8
    };
    Grant {
        cpus, confined, thread_target, alarm, wants_efficiency since 2, answer since 3, held since 4,
        yields_to since 6, spin_limit since 6
    };
    SchedAttr { class, nice, slice_ns, util_min, util_max };
    ThreadLimits { ways, max_ways, cap_mbps, group };
    Answer { serial, period_ns };
    Alarm { threads, usage_ns };
    Allotment { ways, cap_mbps };
    Sensors { only_events, thread_classes };

    Activity(times_ns);
    ApplicationId(number);
    CacheId(number);
    CgroupId(number);
    Facilities(bits);
    GroupId(number);
    Name(bytes);
    Siblings(next_cpus);
    Subscriptions(bits);
    ThreadId(number);
    WayMask(bits);
}

/// As its points, from which the curves follow.
impl Encode for Profile {
    fn encode(&self, out: &mut Writer<'_>) {
        let Self {
            ipc: _,
            slowdown: _,
            misses_per_kilocycle: _,
            bandwidth_mbps: _,
        } = self;
        self.ways().encode(out);
        self.points().for_each(|point| point.encode(out));
    }
}
