// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a policy asks for.

mod check;

use crate::table::{entry, find};
use crate::{
    Allotment, ApplicationId, CacheId, CpuSet, List, PerfEvent, Result, SchedAttr, ThreadId,
    ThreadLimits, WayMask, Window,
};

/// All that should hold until the next decision.
///
/// Each decision starts from an empty plan; whatever it leaves out is given back to Linux. The
/// framework narrows each set to the thread's own affinity, so a plan cannot break a pin. Two
/// checked plans are equal if they ask for the same.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// In order of application.
    pub(crate) grants: List<(ApplicationId, Grant)>,
    /// In order of thread, once checked.
    pub(crate) threads: List<(ThreadId, CpuSet)>,
    /// In order of application, then cache.
    pub(crate) allotments: List<((ApplicationId, CacheId), Allotment)>,
    /// In order of application.
    pub(crate) windows: List<(ApplicationId, Option<Window>)>,
    pub(crate) sensors: Sensors,
    pub(crate) wants_follow_up: bool,
    pub(crate) gates_beacons: bool,
    /// In order of thread, once checked.
    pub(crate) admissions: List<(ThreadId, u32)>,
    /// In order of application.
    pub(crate) priorities: List<(ApplicationId, SchedAttr)>,
    /// In order of thread, once checked.
    pub(crate) thread_priorities: List<(ThreadId, SchedAttr)>,
    /// In order of thread, once checked.
    pub(crate) thread_limits: List<(ThreadId, ThreadLimits)>,
    pub(crate) default_alarm: Option<Alarm>,
    pub(crate) decide_at_ns: Option<u64>,
    /// In order of thread, once checked.
    pub(crate) precedences: List<(ThreadId, bool)>,
    pub(crate) lends_siblings: bool,
    /// In order, once checked.
    pub(crate) suspensions: List<ThreadId>,
}

/// The tasks to which an application yields; see [`Plan::yield_to`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lenders {
    /// The threads of the applications that do not yield themselves and have no `borrow` rule.
    Managed,
    /// Those, and the tasks that Corral does not manage. Of the latter, kernel threads and tasks
    /// that are niced or `SCHED_IDLE` do not count, and none keeps more than its own CPU.
    All,
}

/// What a plan wants measured. The default is all the declared events, and no classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sensors {
    /// If set, the other declared events get no counter.
    pub only_events: Option<&'static [PerfEvent]>,
    /// Whether Thread Director is on.
    pub thread_classes: bool,
}

/// What one application is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    /// Its CPUs.
    pub cpus: CpuSet,
    /// Whether its threads are kept on them.
    pub confined: bool,
    /// How many threads its malleable processes should run in all.
    pub thread_target: Option<u32>,
    /// When to decide again before the period is over.
    pub alarm: Option<Alarm>,
    /// Whether its runtimes are asked to measure their efficiency.
    pub wants_efficiency: bool,
    /// What has become of its deadline demand.
    pub answer: Option<Answer>,
    /// How many of its threads are kept waiting in a beacon, or are suspended.
    pub held: u32,
    /// The tasks for which its threads leave a CPU at once.
    pub yields_to: Option<Lenders>,
    /// The most threads with which its runtimes may spin while they wait.
    pub spin_limit: Option<u32>,
}

/// The answer to a [`crate::Deadline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The [`crate::ProcessHints::demand_serial`] that it is for.
    pub serial: u32,
    /// The period that the task can keep on its cores, or `None` if the demand is refused.
    pub period_ns: Option<u64>,
}

/// Goes off once an application has had more than `threads` runnable for `usage_ns` of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    /// The most runnable threads that the plan allows for.
    pub threads: u32,
    /// How long more are tolerated.
    pub usage_ns: u64,
}

impl Plan {
    /// Keeps every thread of `application` on `cpus`.
    pub fn confine(&mut self, application: ApplicationId, cpus: CpuSet) -> Result {
        let grant = self.grant_mut(application)?;
        (grant.cpus, grant.confined) = (cpus, true);
        Ok(())
    }

    /// Reports `cpus` as left free for `application`, without moving its threads.
    pub fn reserve(&mut self, application: ApplicationId, cpus: CpuSet) -> Result {
        let grant = self.grant_mut(application)?;
        (grant.cpus, grant.confined) = (cpus, false);
        Ok(())
    }

    /// Keeps one thread on `cpus`, whatever its application is given.
    pub fn confine_thread(&mut self, thread: ThreadId, cpus: CpuSet) -> Result {
        self.threads.push((thread, cpus))
    }

    /// Sets the priority of every thread of `application`. Real-time threads are left alone.
    ///
    /// It is undone like a mask, also in the children that were forked meanwhile. While it holds,
    /// `getpriority` and `sched_getattr` show the plan's values. A value that the user sets
    /// meanwhile becomes the thread's own.
    ///
    /// # Examples
    ///
    /// ```
    /// # use corral_policy::{prelude::*, ApplicationId, ThreadId};
    /// # let (mut plan, batch) = (Plan::default(), ApplicationId(1));
    /// # let (worker, logger) = (ThreadId(1), ThreadId(2));
    /// // A batch job runs on what the others leave, but one of its threads stays responsive.
    /// let responsive = SchedAttr { slice_ns: Some(500_000), ..SchedAttr::nice(-5) };
    /// plan.set_priority(batch, SchedAttr::IDLE)?;
    /// plan.set_thread_priority(logger, responsive)?;
    ///
    /// assert_eq!(plan.priority(batch, worker), SchedAttr::IDLE);
    /// assert_eq!(plan.priority(batch, logger), responsive);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn set_priority(&mut self, application: ApplicationId, attr: SchedAttr) -> Result {
        *entry(&mut self.priorities, application)? = attr;
        Ok(())
    }

    /// Sets the priority of one thread, whatever its application is given.
    pub fn set_thread_priority(&mut self, thread: ThreadId, attr: SchedAttr) -> Result {
        self.thread_priorities.push((thread, attr))
    }

    /// Has the threads of `application` stop whenever one of `lenders` is runnable on their CPU, or
    /// runs on another CPU of their core. That takes microseconds, and no decision.
    ///
    /// A thread stops on its way back to user mode, so it finishes a system call first. One that
    /// has been stopped for long gets a short turn, in case it holds a lock. Real-time threads are
    /// left alone.
    ///
    /// # Examples
    ///
    /// ```
    /// # use corral_policy::{prelude::*, ApplicationId, ThreadId};
    /// # let (mut plan, batch, compactor) = (Plan::default(), ApplicationId(1), ThreadId(2));
    /// // A batch job stops for every other task, except for a database's background thread.
    /// plan.yield_to(batch, Lenders::All)?;
    /// plan.set_precedence(compactor, false)?;
    ///
    /// assert_eq!(plan.yields_to(batch), Some(Lenders::All));
    /// assert!(!plan.has_precedence(compactor));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn yield_to(&mut self, application: ApplicationId, lenders: Lenders) -> Result {
        self.grant_mut(application)?.yields_to = Some(lenders);
        Ok(())
    }

    /// Says whether applications yield to `thread` of a lender, as they do by default. If not,
    /// Linux decides between them.
    pub fn set_precedence(&mut self, thread: ThreadId, has_precedence: bool) -> Result {
        self.precedences.push((thread, has_precedence))
    }

    /// Lets the applications that yield go on while a lender runs on another CPU of their core.
    pub fn lend_siblings(&mut self) {
        self.lends_siblings = true;
    }

    /// Asks the malleable processes of `application` to run `threads` threads between them.
    pub fn set_thread_target(&mut self, application: ApplicationId, threads: u32) -> Result {
        self.grant_mut(application)?.thread_target = Some(threads);
        Ok(())
    }

    /// Asks the runtimes of `application` to wait without spinning if they have more than `threads`
    /// between them. Without this, they do so whenever they have a thread target.
    pub fn limit_spinning(&mut self, application: ApplicationId, threads: u32) -> Result {
        self.grant_mut(application)?.spin_limit = Some(threads);
        Ok(())
    }

    /// Asks the runtimes of `application` for [`crate::ProcessHints::efficiency`].
    /// Measuring that costs them a little speed.
    pub fn ask_for_efficiency(&mut self, application: ApplicationId) -> Result {
        self.grant_mut(application)?.wants_efficiency = true;
        Ok(())
    }

    /// Answers the deadline demand of `application`.
    pub fn answer(&mut self, application: ApplicationId, answer: Answer) -> Result {
        self.grant_mut(application)?.answer = Some(answer);
        Ok(())
    }

    /// Keeps each thread that [`crate::Beacon::waits`] there, until a plan admits it or has no gate.
    pub fn gate_beacons(&mut self) {
        self.gates_beacons = true;
    }

    /// Lets `thread` through the gate, with the beacon that has `serial`.
    pub fn admit(&mut self, thread: ThreadId, serial: u32) -> Result {
        self.admissions.push((thread, serial))
    }

    /// Keeps `thread` asleep, from its next return to user mode until a plan leaves it out.
    ///
    /// The thread keeps its locks, so bound the time. It can be killed, stopped and frozen. After
    /// a signal it runs until the next decision. Real-time threads are left alone.
    ///
    /// # Examples
    ///
    /// ```
    /// # use corral_policy::{prelude::*, ThreadId};
    /// # let (view, mut plan, scanner) = (View::default(), Plan::default(), ThreadId(1));
    /// plan.suspend(scanner)?;
    ///
    /// assert!(plan.check(&view, Resources::PLACEMENT).is_ok() && plan.suspends(scanner));
    /// assert!(plan.check(&view, Resources::MEMORY).is_err());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn suspend(&mut self, thread: ThreadId) -> Result {
        self.suspensions.push(thread)
    }

    /// Whether a checked plan suspends `thread`.
    pub fn suspends(&self, thread: ThreadId) -> bool {
        self.suspensions.binary_search(&thread).is_ok()
    }

    /// The threads that are suspended; in order, once the plan is checked.
    pub fn suspensions(&self) -> &[ThreadId] {
        &self.suspensions
    }

    /// Tells `application` how many of its threads wait at the gate or are suspended, so that it can
    /// start others.
    pub fn report_held(&mut self, application: ApplicationId, threads: u32) -> Result {
        self.grant_mut(application)?.held = threads;
        Ok(())
    }

    /// Whether the plan has a gate.
    pub fn gates_beacons(&self) -> bool {
        self.gates_beacons
    }

    /// The serial of the beacon with which a checked plan admits `thread`.
    pub fn admission(&self, thread: ThreadId) -> Option<u32> {
        find(&self.admissions, thread).copied()
    }

    /// Every admission; in order, once the plan is checked.
    pub fn admissions(&self) -> &[(ThreadId, u32)] {
        &self.admissions
    }

    /// Asks for an early decision. Needs [`crate::Subscriptions::ACTIVITY`].
    pub fn set_alarm(&mut self, application: ApplicationId, alarm: Alarm) -> Result {
        self.grant_mut(application)?.alarm = Some(alarm);
        Ok(())
    }

    /// Sets the alarm of every application that has none of its own, and so of the sleepers.
    pub fn set_default_alarm(&mut self, alarm: Alarm) {
        self.default_alarm = Some(alarm);
    }

    /// That alarm.
    pub fn default_alarm(&self) -> Option<Alarm> {
        self.default_alarm
    }

    /// Asks for a decision at `time_ns`, on the clock of [`View::now_ns`], unless one comes sooner.
    /// Of several times the earliest counts. It is put off until the plugin has rested for as long
    /// as this decision took, and for 0.1 ms.
    ///
    /// # Examples
    ///
    /// ```
    /// # use corral_policy::prelude::*;
    /// # let (view, mut plan) = (View::default(), Plan::default());
    /// // Two turns end 5 and 2 ms from now. The next plan has to ask again for the later one.
    /// for turn_ns in [5_000_000, 2_000_000] {
    ///     plan.decide_at(view.now_ns.saturating_add(turn_ns));
    /// }
    /// assert_eq!(plan.next_decision_ns(), Some(view.now_ns + 2_000_000));
    /// ```
    ///
    /// [`View::now_ns`]: crate::View::now_ns
    pub fn decide_at(&mut self, time_ns: u64) {
        self.decide_at_ns = Some(time_ns.min(self.decide_at_ns.unwrap_or(u64::MAX)));
    }

    /// The time that the plan asks for.
    pub fn next_decision_ns(&self) -> Option<u64> {
        self.decide_at_ns
    }

    /// Gives one thread `ways` of every cache, whatever its application is allotted.
    ///
    /// # Examples
    ///
    /// ```
    /// # use corral_policy::{prelude::*, ThreadId};
    /// # let caches = List::collect([Cache { ways: 11, ..Cache::default() }])?;
    /// # let (view, mut plan) = (View { caches, ..View::default() }, Plan::default());
    /// # let scanner = ThreadId(1);
    /// // A thread that streams through memory is kept to two ways, if every cache takes that mask.
    /// let ways = WayMask::span(0, 2);
    /// if !view.caches.is_empty() && view.caches.iter().all(|cache| cache.accepts(ways)) {
    ///     plan.allot_thread(scanner, ways)?;
    /// }
    ///
    /// assert!(plan.check(&view, Resources::MEMORY).is_ok());
    /// assert!(plan.check(&view, Resources::PLACEMENT).is_err());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn allot_thread(&mut self, thread: ThreadId, ways: WayMask) -> Result {
        let limits = ThreadLimits {
            ways: Some(ways),
            ..ThreadLimits::default()
        };
        self.limit_thread(thread, limits)
    }

    /// Holds one thread to `limits`. If two plugins do, that of the one which owns memory counts.
    pub fn limit_thread(&mut self, thread: ThreadId, limits: ThreadLimits) -> Result {
        self.thread_limits.push((thread, limits))
    }

    /// Limits what `application` may use of `cache`. On other caches it keeps all the ways.
    pub fn allot(
        &mut self,
        application: ApplicationId,
        cache: CacheId,
        allotment: impl Into<Allotment>,
    ) -> Result {
        *entry(&mut self.allotments, (application, cache))? = allotment.into();
        Ok(())
    }

    /// Samples `application` in `window`, not in that of [`crate::Policy::COUNTING`].
    pub fn set_window(&mut self, application: ApplicationId, window: Window) -> Result {
        *entry(&mut self.windows, application)? = Some(window);
        Ok(())
    }

    /// Counts only `events` of those in [`crate::Policy::COUNTING`], which makes switches cheaper.
    pub fn count_only(&mut self, events: &'static [PerfEvent]) {
        self.sensors.only_events = Some(events);
    }

    /// Turns Thread Director on, if there is one, for [`crate::Sample::thread_class`] and
    /// [`crate::View::class_scores`].
    pub fn classify_threads(&mut self) {
        self.sensors.thread_classes = true;
    }

    /// What the plan wants measured.
    pub fn sensors(&self) -> Sensors {
        self.sensors
    }

    /// Asks for another decision, as soon as [`crate::Subscriptions::RUNNABLE`] would give one.
    pub fn follow_up(&mut self) {
        self.wants_follow_up = true;
    }

    /// Whether the plan asks for that.
    pub fn wants_follow_up(&self) -> bool {
        self.wants_follow_up
    }

    /// What `application` may use of `cache`, if the plan limits that.
    pub fn allotment(&self, application: ApplicationId, cache: CacheId) -> Option<Allotment> {
        find(&self.allotments, (application, cache)).copied()
    }

    /// Every allotment, in order of application.
    pub fn allotments(&self) -> impl Iterator<Item = (ApplicationId, CacheId, Allotment)> + '_ {
        (self.allotments.iter()).map(|&((app, cache), allotment)| (app, cache, allotment))
    }

    /// The allotments of `application`, in order of cache.
    pub fn allotments_of(
        &self,
        application: ApplicationId,
    ) -> impl Iterator<Item = (CacheId, Allotment)> + '_ {
        let first = (self.allotments).partition_point(|((app, _), _)| *app < application);
        (self.allotments.iter().skip(first)).map_while(move |&((app, cache), allotment)| {
            (app == application).then_some((cache, allotment))
        })
    }

    /// The window that the plan sets for `application`.
    pub fn window(&self, application: ApplicationId) -> Option<Window> {
        *find(&self.windows, application)?
    }

    /// What `application` is given, if the plan mentions it.
    pub fn grant(&self, application: ApplicationId) -> Option<&Grant> {
        find(&self.grants, application)
    }

    /// Every grant, in order of application.
    pub fn grants(&self) -> &[(ApplicationId, Grant)] {
        &self.grants
    }

    /// The threads that have CPUs of their own; in order, once the plan is checked.
    pub fn placements(&self) -> &[(ThreadId, CpuSet)] {
        &self.threads
    }

    /// Every window that the plan sets, in order of application.
    pub fn windows(&self) -> impl Iterator<Item = (ApplicationId, Window)> + '_ {
        (self.windows.iter()).filter_map(|&(id, window)| Some((id, window?)))
    }

    /// The CPUs that a checked plan keeps `thread` of `application` on.
    pub fn placement(&self, application: ApplicationId, thread: ThreadId) -> Option<&CpuSet> {
        find(&self.threads, thread).or_else(|| {
            let grant = self.grant(application)?;
            grant.confined.then_some(&grant.cpus)
        })
    }

    /// The priority that a checked plan sets for `thread` of `application`.
    pub fn priority(&self, application: ApplicationId, thread: ThreadId) -> SchedAttr {
        let own = find(&self.thread_priorities, thread);
        let attr = own.or_else(|| find(&self.priorities, application));
        attr.copied().unwrap_or_default()
    }

    /// The tasks to which `application` yields.
    pub fn yields_to(&self, application: ApplicationId) -> Option<Lenders> {
        self.grant(application)?.yields_to
    }

    /// Whether any application yields.
    pub fn has_yielders(&self) -> bool {
        self.grants
            .iter()
            .any(|(_, grant)| grant.yields_to.is_some())
    }

    /// Whether a checked plan has applications yield to `thread` of a lender.
    pub fn has_precedence(&self, thread: ThreadId) -> bool {
        find(&self.precedences, thread).copied().unwrap_or(true)
    }

    /// The threads whose precedence the plan sets; in order, once it is checked.
    pub fn precedences(&self) -> &[(ThreadId, bool)] {
        &self.precedences
    }

    /// Whether a lender keeps only its own CPU.
    pub fn lends_siblings(&self) -> bool {
        self.lends_siblings
    }

    /// The priorities of whole applications, in order.
    pub fn priorities(&self) -> &[(ApplicationId, SchedAttr)] {
        &self.priorities
    }

    /// The priorities of single threads; in order, once the plan is checked.
    pub fn thread_priorities(&self) -> &[(ThreadId, SchedAttr)] {
        &self.thread_priorities
    }

    /// The limits of single threads; in order, once the plan is checked.
    pub fn thread_limits(&self) -> &[(ThreadId, ThreadLimits)] {
        &self.thread_limits
    }

    fn grant_mut(&mut self, application: ApplicationId) -> Result<&mut Grant> {
        entry(&mut self.grants, application)
    }
}
