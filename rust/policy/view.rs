// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a policy sees: a snapshot of the machine and its managed applications.

use crate::{
    Activity, Cache, Cgroup, CgroupId, Cpu, CpuSet, Facilities, Fixed, Group, List, Memory, Name,
    Node, Priority, ProcessHints, Profile, Sample, SchedClass, Siblings, ThreadHints, Usage,
};
use core::{iter, ops::Range};

/// Names an application. Ids grow and are never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ApplicationId(pub u64);

/// Names a thread. Unlike a tid, it survives `exec` and is never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(pub u64);

/// How well Thread Director expects a class of threads to perform. 0 is no score.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClassScores {
    /// On the best of the big cores.
    pub big: u8,
    /// On the best of the small ones.
    pub small: u8,
}

/// The demand that tasks which are not managed have made on one CPU in this window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnmanagedLoad {
    /// Where they ran.
    pub cpu: Cpu,
    /// An estimate of the time for which they ran or waited, summed over all of them.
    pub runnable_ns: u64,
    /// That of the last one to run there, unless it has ended.
    pub priority: Option<Priority>,
}

/// The input of one decision.
///
/// The framework keeps the view from one decision to the next, and updates only what is *awake*.
/// A thread is awake if it has been runnable or changed since the start of the previous window, or
/// states a hint in its slot. Any other is a *sleeper*. An application is awake while one of its
/// threads is, for as long after its last one, and while one of its processes has mapped a page.
///
/// Sleepers are in the view too, as they were when they were last awake. A policy that keeps to
/// [`View::awake_applications`] and [`Application::awake_threads`] pays nothing for them.
///
/// # Examples
///
/// ```
/// # use corral_policy::prelude::*;
/// let threads = List::collect([Thread::default(); 100])?;
/// let server = Application { threads, sleepers: 98, ..Application::default() };
/// let view = View { applications: List::collect([server])?, ..View::default() };
///
/// assert_eq!(view.threads().count(), 100);
/// assert_eq!(view.awake_threads().count(), 2);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Default)]
pub struct View {
    /// Monotonic time.
    pub now_ns: u64,
    /// How long the current window has lasted. A window is one period.
    pub window_ns: u64,
    /// Whether the window ends here. If not, something asked for an early decision.
    pub window_ends: bool,
    /// The CPUs that a plan may hand out.
    pub cpus: CpuSet,
    /// Those of them that are big.
    pub big_cpus: CpuSet,
    /// Those that are slower even than the other small ones, such as cores outside the L3.
    pub slow_cpus: CpuSet,
    /// Those that share a core with a lower-numbered one of them.
    pub sibling_cpus: CpuSet,
    /// Thread Director's scores, by class. Empty unless [`crate::Plan::classify_threads`] is on.
    pub class_scores: List<ClassScores>,
    /// The same CPUs, divided into groups.
    pub groups: List<Group>,
    /// The same CPUs by cache, in order of id. Empty without [`Facilities::CACHE_ALLOCATION`].
    pub caches: List<Cache>,
    /// The hardware that works at the moment.
    pub facilities: Facilities,
    /// In order of id.
    pub applications: List<Application>,
    /// The time that other tasks have had in this window, for each of `cpus` on which they ran.
    /// Niced and `SCHED_IDLE` ones do not count. It needs [`crate::Subscriptions::ACTIVITY`].
    pub unmanaged_ns: List<(Cpu, u64)>,
    /// The size of the smallest last-level cache, if the processor says; see [`Group::cache_bytes`].
    pub cache_bytes: Option<u64>,
    /// Which of `cpus` share a core.
    pub siblings: Siblings,
    /// The cgroups that the [`Priority`] of any awake thread or unmanaged load names, and their
    /// ancestors, in order of id.
    pub cgroups: List<Cgroup>,
    /// For each of `cpus` on which other tasks ran. It needs [`crate::Subscriptions::ACTIVITY`].
    pub unmanaged: List<UnmanagedLoad>,
    /// The NUMA nodes that have some of `cpus`, in order of id.
    pub nodes: List<Node>,
    /// The indices of the applications that are awake, in order. `None` stands for all of them.
    pub awake: Option<List<u32>>,
    /// The bandwidth at which the memory of one socket saturates, in MB/s, if it is known. This is
    /// [`Cache::peak_mbps`] for a policy that does without cache allocation.
    pub peak_mbps: Option<u32>,
}

impl View {
    /// Every managed thread.
    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.applications.iter().flat_map(|app| &app.threads)
    }

    /// The applications that are awake, in order of id.
    pub fn awake_applications(&self) -> impl ExactSizeIterator<Item = &Application> + Clone {
        AwakeApplications {
            view: self,
            positions: 0..self
                .awake
                .as_ref()
                .map_or(self.applications.len(), |awake| awake.len()),
        }
    }

    /// The threads that are awake.
    pub fn awake_threads(&self) -> impl Iterator<Item = &Thread> + Clone {
        self.awake_applications()
            .flat_map(Application::awake_threads)
    }

    /// Whether any thread or application is a sleeper.
    pub fn has_sleepers(&self) -> bool {
        let mut awake = self.awake_applications();
        awake.len() < self.applications.len() || awake.any(|app| app.sleepers > 0)
    }

    /// The physical cores, each as its part of [`View::cpus`], in order of their first CPUs.
    pub fn cores(&self) -> impl Iterator<Item = CpuSet> + '_ {
        let is_first = |&cpu: &Cpu| self.siblings.core(cpu).all(|sibling| sibling >= cpu);
        let first_cpus = self.cpus.iter().filter(is_first);
        first_cpus.map(|cpu| self.siblings.core(cpu).collect())
    }

    /// The NUMA node of `cpu`.
    pub fn node_of(&self, cpu: Cpu) -> Option<&Node> {
        self.nodes.iter().find(|node| node.cpus.contains(cpu))
    }

    /// The distance from the node of `from` to that of `to`; see [`Node::distances`].
    pub fn distance(&self, from: Cpu, to: Cpu) -> Option<u8> {
        let to = self.nodes.iter().position(|node| node.cpus.contains(to))?;
        self.node_of(from)?.distances.get(to).copied()
    }

    /// The application that `id` names.
    pub fn application(&self, id: ApplicationId) -> Option<&Application> {
        let index = self.applications.binary_search_by_key(&id, |app| app.id);
        self.applications.get(index.ok()?)
    }

    /// Where the cgroup `id` is in [`View::cgroups`].
    pub fn cgroup_index(&self, id: CgroupId) -> Option<usize> {
        let index = self.cgroups.binary_search_by_key(&id, |cgroup| cgroup.id);
        index.ok()
    }

    /// The cgroups of a thread with `priority`, each with its index: the deepest first, and
    /// without the root.
    pub fn cgroups_of(&self, priority: Priority) -> impl Iterator<Item = (usize, &Cgroup)> {
        let find = |id: Option<CgroupId>| {
            let index = self.cgroup_index(id?)?;
            Some((index, self.cgroups.get(index)?))
        };
        iter::successors(find(priority.cgroup), move |(_, child)| find(child.parent))
            .take(Cgroup::MAX_DEPTH)
    }

    /// The quotas that bound a thread with `priority`, each with the index of its cgroup.
    pub fn quotas_of(&self, priority: Priority) -> impl Iterator<Item = (usize, Fixed)> + '_ {
        let cgroups = self.cgroups_of(priority);
        cgroups.filter_map(move |(index, cgroup)| {
            (priority.class != SchedClass::RealTime).then_some((index, cgroup.quota?))
        })
    }

    /// The group that holds `cpu`. There is none if `cpu` is offline or not Corral's.
    pub fn group_of(&self, cpu: Cpu) -> Option<&Group> {
        self.groups.iter().find(|group| group.cpus.contains(cpu))
    }

    /// The cache that `cpu` uses, if a plan can allot its ways.
    pub fn cache_of(&self, cpu: Cpu) -> Option<&Cache> {
        self.caches.iter().find(|cache| cache.cpus.contains(cpu))
    }
}

#[derive(Clone)]
struct AwakeApplications<'a> {
    view: &'a View,
    positions: Range<usize>,
}

impl<'a> Iterator for AwakeApplications<'a> {
    type Item = &'a Application;

    fn next(&mut self) -> Option<&'a Application> {
        let position = self.positions.next()?;
        let index = match &self.view.awake {
            Some(awake) => *awake.get(position)? as usize,
            None => position,
        };
        self.view.applications.get(index)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.positions.size_hint()
    }
}

impl ExactSizeIterator for AwakeApplications<'_> {}

/// What an application does about idle cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It runs the threads that it has, and may leave cores idle.
    #[default]
    Lender,
    /// It runs on what the others leave. It has a `borrow` rule, or one of its processes follows a
    /// thread target.
    Borrower,
}

/// Threads that are scheduled as a unit: a process with its descendants, or a cgroup.
#[derive(Debug, Default)]
pub struct Application {
    /// Its name in events and plans.
    pub id: ApplicationId,
    /// The unprivileged user who made it, by attaching themselves or under `scope=all`. They can
    /// make many, so a policy should give those one share between them.
    pub user: Option<u32>,
    /// Those that are awake, then the sleepers, each in no particular order.
    pub threads: List<Thread>,
    /// The union of its threads' allowed CPUs.
    pub allowed: CpuSet,
    /// Empty unless the policy subscribes to [`crate::Subscriptions::ACTIVITY`].
    pub activity: Activity,
    /// One entry for each page that its processes have mapped, in order of pid.
    pub hints: List<ProcessHints>,
    /// The samples that its threads have finished since the last decision, oldest first.
    pub samples: List<Sample>,
    /// The last-level cache that it holds. Watched only while a policy owns memory.
    pub occupancy_bytes: Option<u64>,
    /// Its recent memory traffic in MB/s, on the same condition. Without a monitor for it, this
    /// is estimated from the cache misses, if some policy counts those.
    pub bandwidth_mbps: Option<u32>,
    /// Its curves, where they are known beforehand. Only a simulation knows them.
    pub profile: Option<Profile>,
    /// How many of `threads` are sleepers.
    pub sleepers: u32,
    /// The command name of its process, or the last component of its cgroup, such as `db.service`.
    pub name: Name,
    /// The cgroup v2 that it is, or that its process is in, such as `/system.slice/db.service`.
    pub cgroup: Name,
    /// The `cpu.weight` of that cgroup, or of the nearest one above it that has the CPU controller.
    /// `None` in the root.
    pub weight: Option<u32>,
    /// The lowest `cpu.max` from there up, as a number of CPUs.
    pub quota: Option<Fixed>,
    /// Whether it lends cores or borrows them.
    pub role: Role,
    /// Whether the plan of the plugin that owns placement has it yield to lenders.
    pub yields: bool,
    /// How its threads have used their CPUs.
    pub usage: Usage,
    /// Where its memory is, and whether that would follow a move.
    pub memory: Memory,
}

impl Application {
    /// Whether `name` is its name, or the path of its cgroup. The empty name matches nothing.
    pub fn is_called(&self, name: &Name) -> bool {
        *name != "" && (self.name == *name || self.cgroup == *name)
    }

    /// Its threads without the sleepers.
    pub fn awake_threads(&self) -> &[Thread] {
        let awake = self.threads.len().saturating_sub(self.sleepers as usize);
        self.threads.get(..awake).unwrap_or_default()
    }

    /// How many of its threads run or wait for a CPU.
    pub fn runnable(&self) -> u32 {
        let awake = self.awake_threads().iter();
        awake.filter(|thread| thread.runnable).count() as u32
    }

    /// The thread that has had the most CPU time: of the runnable ones, or else of those that are
    /// awake. If all are sleepers, it is the first.
    pub fn busiest_thread(&self) -> Option<&Thread> {
        let candidates = match self.awake_threads() {
            [] => self.threads.get(..1)?,
            awake => awake,
        };
        candidates
            .iter()
            .max_by_key(|thread| (thread.runnable, thread.run_time_ns))
    }

    /// Whether some process of it follows a thread target.
    pub fn is_malleable(&self) -> bool {
        self.hints.iter().any(|hints| hints.malleable)
    }

    /// Whether `thread` belongs to a process that follows a thread target, its own or another's.
    pub fn follows_target(&self, thread: &Thread) -> bool {
        let first = self.hints.partition_point(|hints| hints.pid < thread.pid);
        let pages = self.hints.iter().skip(first);
        let mut pages = pages.take_while(|hints| hints.pid == thread.pid);
        pages.any(|hints| hints.malleable || hints.is_delegated())
    }

    /// How many runnable threads belong to processes that follow no thread target.
    pub fn runnable_rigid(&self) -> u32 {
        let is_rigid = |thread: &&Thread| thread.runnable && !self.follows_target(thread);
        self.awake_threads().iter().filter(is_rigid).count() as u32
    }

    /// The most threads its malleable processes can use together, if they all say.
    pub fn max_threads(&self) -> Option<u32> {
        self.malleable_sum(|hints| hints.max_threads)
    }

    /// The threads that they could use right now. One that states no desire counts with its most.
    pub fn desire(&self) -> Option<u32> {
        self.malleable_sum(|hints| hints.desire.or(hints.max_threads))
    }

    fn malleable_sum(&self, threads: fn(&ProcessHints) -> Option<u32>) -> Option<u32> {
        let mut malleable = self.hints.iter().filter(|hints| hints.malleable);
        malleable.try_fold(0u32, |sum, hints| sum.checked_add(threads(hints)?))
    }
}

/// A managed thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thread {
    /// Its name in events and plans.
    pub id: ThreadId,
    /// Its process id in the initial namespace.
    pub pid: u32,
    /// Whether it is the first thread of that process.
    pub is_main: bool,
    /// Where it runs, or last ran.
    pub cpu: Cpu,
    /// The CPUs of [`View::cpus`] that its own affinity and cpuset allow.
    pub allowed: CpuSet,
    /// False for real-time tasks and others that no plan moves.
    pub movable: bool,
    /// Whether it runs or waits for a CPU.
    pub runnable: bool,
    /// Its CPU time since it was created.
    pub run_time_ns: u64,
    /// What it wrote to its slot in the page.
    pub hints: ThreadHints,
    /// Its speedup factor, where an estimate comes from outside. Only a simulation has one.
    pub speedup: Option<Fixed>,
    /// Its own class and nice value, whatever a plan has set, and its cgroup.
    pub priority: Priority,
    /// The time that it has waited in run queues since it was created, without a wait that is
    /// still going on. It stays 0 on a kernel without `CONFIG_SCHED_INFO`.
    pub wait_ns: u64,
}
