// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sleepers under the policies that go by busy threads. Each plugin's `tests.rs` runs the checks.

use crate::mix::{sensitive, streaming, Mix, LIGHT, MS};
use corral_algorithms::busy::BusyTracker;
use corral_policy::{
    Application, ApplicationId, Budget, List, Plan, Policy, Survey, Thread, ThreadId, View,
};
use std::time::{Duration, Instant};

const SLEEPERS: u64 = 50_000;

/// Makes a sleeper of the application `id` and all its threads, or wakes them.
pub(crate) fn set_asleep(view: &mut View, id: ApplicationId, is_asleep: bool) {
    for app in view.applications.iter_mut().filter(|app| app.id == id) {
        app.sleepers = u32::from(is_asleep) * app.threads.len() as u32;
        (app.threads.iter_mut()).for_each(|thread| thread.runnable = !is_asleep);
    }
    list_awake(view);
}

fn list_awake(view: &mut View) {
    let awake = (0..).zip(&view.applications);
    let awake = awake.filter(|(_, app)| !app.awake_threads().is_empty());
    view.awake = Some(List::collect(awake.map(|(index, _)| index)).unwrap());
}

/// Adds sleepers as threads of the first application, and as applications. They look runnable and
/// pinned, which no real one does, so a policy that reads them plans differently.
fn add_sleepers(view: &mut View) {
    let sleeper = |id| Thread {
        id: ThreadId(id),
        runnable: true,
        ..Thread::default()
    };
    for id in 1000..1000 + SLEEPERS {
        let first = &mut view.applications[0];
        first.threads.push(sleeper(id)).unwrap();
        first.sleepers += 1;
        let app = Application {
            id: ApplicationId(id),
            threads: List::collect([sleeper(id + SLEEPERS)]).unwrap(),
            sleepers: 1,
            profile: Some(LIGHT.profile(1)),
            ..Application::default()
        };
        view.applications.push(app).unwrap();
    }
    list_awake(view);
}

/// The plan and the steps of each decision, and the time of the quickest.
fn decide_repeatedly<P: Policy>(mix: &mut Mix<P>) -> (Vec<(Plan, usize)>, Duration) {
    let (mut decisions, mut quickest) = (Vec::new(), Duration::MAX);
    for _ in 0..30 {
        let (mut plan, mut budget) = (Plan::default(), Budget::default());
        let (view, policy, parameters) = (&mut mix.view, &mut mix.policy, &mix.parameters);
        (view.now_ns, view.window_ends) = (view.now_ns + 1000 * MS, true);
        let start = Instant::now();
        (policy.decide(view, parameters, &mut plan, &mut budget)).unwrap();
        plan.check(view, P::OWNS).unwrap();
        Survey::take(view, &plan, &|app| policy.assess(app, parameters)).unwrap();
        quickest = quickest.min(start.elapsed());
        decisions.push((plan, budget.left()));
    }
    (decisions, quickest)
}

/// Beside 100,000 sleepers `P` makes the same plans, in as many steps and in like time. One visit
/// to each sleeper takes many times as long as these decisions.
pub(crate) fn sleepers_cost_nothing<P: Policy>(configure: impl Fn(&mut Mix<P>)) {
    let [(alone, time_alone), (beside, time_beside)] = [false, true].map(|has_sleepers| {
        let mut mix = Mix::<P>::new(2, 4);
        mix.start(sensitive(60, 9), 2);
        mix.start_all([sensitive(40, 6), streaming(30), streaming(30), LIGHT]);
        configure(&mut mix);
        if has_sleepers {
            add_sleepers(&mut mix.view);
        }
        decide_repeatedly(&mut mix)
    });
    assert!(alone.iter().all(|(plan, _)| *plan != Plan::default()));
    assert!(alone == beside);
    let limit = 3 * time_alone + Duration::from_micros(10);
    assert!(time_beside < limit, "{time_beside:?}, not {time_alone:?}");
}

/// Two applications of one thread each, of which the second works all the time.
struct Pair {
    view: View,
    tracker: BusyTracker,
}

impl Pair {
    fn new() -> Self {
        let mut mix = Mix::<corral_lfoc::Lfoc>::new(1, 2);
        mix.start_all([LIGHT; 2]);
        let (view, tracker) = (mix.view, BusyTracker::default());
        Self { view, tracker }
    }

    fn set_asleep(&mut self, is_asleep: bool) {
        let id = self.view.applications[0].id;
        set_asleep(&mut self.view, id, is_asleep);
    }

    /// Whether the first is busy after a window of 100 ms in which it ran for `ran_ms`.
    fn is_busy_after(&mut self, ran_ms: u64) -> bool {
        (self.view.now_ns, self.view.window_ends) = (self.view.now_ns + 100 * MS, true);
        self.view.applications[0].threads[0].run_time_ns += ran_ms * MS;
        self.tracker.update(&self.view).unwrap().len() == 2
    }
}

#[test]
fn a_sleeper_that_wakes_is_busy_only_if_it_works() {
    let mut pair = Pair::new();
    assert!(pair.is_busy_after(100));
    for ran_ms in [1, 90, 1] {
        pair.set_asleep(true);
        assert!((0..50).all(|_| !pair.is_busy_after(0)));
        pair.set_asleep(false);
        assert_eq!(pair.is_busy_after(ran_ms), ran_ms > 1);
    }
}

#[test]
fn a_shell_that_starts_a_program_and_waits_is_not_busy() {
    let mut mix = Mix::<corral_dino::Dino>::new(1, 2);
    let shell = mix.start(LIGHT, 1);
    let mut tracker = BusyTracker::default();
    for (now_ms, ran_ms, runnable, is_busy) in [
        (0, 0, true, true),
        (10, 8, false, true),
        (50, 8, false, false),
    ] {
        mix.view.now_ns = now_ms * MS;
        let thread = &mut mix.app_mut(shell).threads[0];
        (thread.run_time_ns, thread.runnable) = (ran_ms * MS, runnable);
        assert_eq!(
            tracker.update(&mix.view).unwrap().len(),
            usize::from(is_busy)
        );
    }
}

#[test]
fn one_that_slept_from_the_start_is_not_taken_for_a_new_thread() {
    let mut pair = Pair::new();
    pair.set_asleep(true);
    assert!(!pair.is_busy_after(0));
    pair.set_asleep(false);
    assert!(!pair.is_busy_after(1));
    assert!(pair.is_busy_after(90));
}
