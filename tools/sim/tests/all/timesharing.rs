// SPDX-License-Identifier: GPL-2.0

//! The model of programs that share CPUs, against theory, and what a policy sees and does there.

use crate::{assert_fails, assert_near, choose, file_with};
use corral_sim::{
    prelude::*,
    programs::{self, Program, Requests},
    timesharing::{simulate, Outcome, Setup},
    Catalog,
};
use std::cell::RefCell;

const MS: u64 = 1_000_000;

fn machine(cores: u32, smt_percent: Option<u32>, seconds: u32) -> Setup {
    Setup {
        cores,
        smt_percent,
        groups: 1,
        seconds,
        seed: 1,
    }
}

fn service(threads: u32, rate: f64, work_us: f64) -> Program {
    Program {
        requests: Some(Requests { rate, work_us }),
        ..Program::busy(threads)
    }
}

type Script = Box<dyn FnMut(&View, &[Event], &mut Plan) -> Result>;

thread_local! {
    static SCRIPT: RefCell<Option<Script>> = const { RefCell::new(None) };
}

/// Decides as the test's closure says.
#[derive(Default)]
struct Scripted(Vec<Event>);

impl Policy for Scripted {
    type Parameters = ();

    const SUBSCRIPTIONS: Subscriptions = Subscriptions::ACTIVE
        .and(Subscriptions::INACTIVE)
        .and(Subscriptions::ACTIVITY);

    fn on_event(&mut self, event: &Event) -> Result {
        self.0.push(*event);
        Ok(())
    }

    fn decide(&mut self, view: &View, (): &(), plan: &mut Plan, _: &mut Budget) -> Result {
        let events = std::mem::take(&mut self.0);
        SCRIPT.with_borrow_mut(|script| script.as_mut().unwrap()(view, &events, plan))
    }
}

fn run_with(
    setup: Setup,
    programs: &[Program],
    script: impl FnMut(&View, &[Event], &mut Plan) -> Result + 'static,
) -> Outcome {
    SCRIPT.set(Some(Box::new(script)));
    let choice = choose(Catalog::builtin().with::<Scripted>("scripted"), "scripted");
    let names = Vec::from_iter((0..programs.len()).map(|index| format!("p{index}")));
    simulate(&choice, &setup, &Vec::from_iter(programs), &names).unwrap()
}

fn run(setup: Setup, programs: &[Program]) -> Outcome {
    run_with(setup, programs, |_, _, _| Ok(()))
}

/// In an M/M/1 queue, latency is exponential with a mean of 1 / (service rate - arrival rate).
/// In M/M/2 the mean is the work over 1 - utilisation².
#[test]
fn a_lone_service_has_the_latency_of_queueing_theory() {
    let single = &run(machine(1, None, 200), &[service(1, 500.0, 1000.0)]).programs[0];
    let latency = single.latency_us.unwrap();
    assert_near(single.running, 0.5, 0.01);
    assert_near(latency.mean, 2000.0, 80.0);
    assert_near(latency.p50, 2000.0 * 2f64.ln(), 60.0);
    assert_near(latency.p99, 2000.0 * 100f64.ln(), 700.0);
    assert_eq!(single.wait_us.unwrap().p99, 0.0);

    let double = &run(machine(2, None, 100), &[service(2, 1000.0, 1000.0)]).programs[0];
    assert_near(double.latency_us.unwrap().mean, 1000.0 / 0.75, 50.0);
}

#[test]
fn a_cpu_is_divided_by_nice_value_class_and_weight() {
    let busy = Program::busy(1);
    let class = SchedClass::Idle;
    let mut in_cgroup = Program::busy(5);
    (in_cgroup.class, in_cgroup.weight) = (class, Some(300));
    for (other, its_weight) in [
        (busy, 1024.0),
        (Program::busy(3), 3072.0),
        (Program { nice: 5, ..busy }, 335.0),
        (Program { class, ..busy }, 3.0),
        // Within a cgroup of its own, neither its threads nor their class count against others.
        (in_cgroup, 3072.0),
    ] {
        let figures = run(machine(1, None, 20), &[busy, other]).programs;
        let share = its_weight / (its_weight + 1024.0);
        assert_near(figures[1].running, share, 0.001);
        assert_near(figures[0].waiting, share, 0.001);
    }
}

#[test]
fn siblings_slow_each_other_and_are_used_last() {
    let throughput =
        |threads| run(machine(2, Some(70), 1), &[Program::busy(threads)]).programs[0].throughput;
    for (threads, expected) in [(2, 2.0), (3, 2.4), (4, 2.8), (9, 2.8)] {
        assert_near(throughput(threads), expected, 0.01);
    }
}

#[test]
fn a_planned_priority_or_slice_cuts_the_wait_of_a_service() {
    let wait_us = |subject: usize, attr| {
        let mix = [service(1, 50.0, 100.0), Program::busy(1)];
        let outcome = run_with(machine(1, None, 20), &mix, move |view, _, plan| {
            let app = &view.applications[subject];
            assert_eq!(app.threads[0].priority, Default::default());
            plan.set_priority(app.id, attr)
        });
        outcome.programs[0].wait_us.unwrap().p99
    };
    let mut short_slice = SchedAttr::NONE;
    short_slice.slice_ns = Some(100_000);
    // Usually some requests wait for much of the other thread's slice.
    let usual_us = wait_us(0, SchedAttr::NONE);
    assert!((500.0..2800.0).contains(&usual_us), "{usual_us}");
    assert!(wait_us(1, SchedAttr::IDLE) < usual_us / 10.0);
    assert!(wait_us(0, short_slice) < usual_us / 2.0);
}

#[test]
fn what_a_plan_leaves_out_is_given_back() {
    let mut decisions = 0;
    let mix = [Program::busy(1); 2];
    let outcome = run_with(machine(2, None, 10), &mix, move |view, _, plan| {
        decisions += 1;
        if decisions <= 50 {
            for app in &view.applications {
                plan.confine(app.id, CpuSet::parse("1").unwrap())?;
            }
        }
        plan.set_thread_priority(view.applications[1].threads[0].id, SchedAttr::nice(5))
    });
    let expected = 0.5 + 0.5 * 335.0 / 1359.0;
    assert_near(outcome.programs[1].running, expected, 0.005);
}

#[test]
fn only_a_borrower_follows_a_thread_target() {
    let mut mix = [Program::busy(4); 2];
    mix[1].role = Role::Borrower;
    let outcome = run_with(machine(8, None, 1), &mix, |view, _, plan| {
        let mut apps = view.applications.iter();
        apps.try_for_each(|app| plan.set_thread_target(app.id, 1))
    });
    let running = [0, 1].map(|index| outcome.programs[index].running);
    assert_eq!(running, [4.0, 1.0]);
}

#[test]
fn an_overloaded_service_counts_its_unfinished_requests() {
    let figures = &run(machine(1, None, 10), &[service(1, 2000.0, 1000.0)]).programs[0];
    assert_near(figures.unfinished as f64, 10_000.0, 500.0);
    assert_near(figures.latency_us.unwrap().mean, 2.5e6, 2e5);
}

#[test]
fn a_view_has_names_cores_nodes_and_waits() {
    let mut mix = [Program::busy(8); 2];
    (mix[1].weight, mix[1].role, mix[1].nice) = (Some(200), Role::Borrower, 2);
    let setup = Setup {
        groups: 2,
        ..machine(4, Some(60), 1)
    };
    let mut start_ns = None;
    run_with(setup, &mix, move |view, _, _| {
        let described = view.applications.iter().map(|app| {
            let (name, cgroup) = (&app.name, &app.cgroup);
            format!("{name} {cgroup} {:?} {:?}", app.weight, app.role)
        });
        assert!(described.eq(["p0 / None Lender", "p1 /p1 Some(200) Borrower"]));
        let priority = view.applications[1].threads[0].priority;
        let weights = view.cgroups_of(priority).map(|(_, cgroup)| cgroup.weight);
        assert!(priority.nice == 2 && weights.eq([200]));
        let cores = view.cores().map(|core| core.to_string());
        assert!(cores.eq(["0-1", "2-3", "4-5", "6-7"]));
        let distance = |to| view.distance(Cpu::new(0)?, Cpu::new(to)?);
        assert_eq!([3, 4].map(distance), [Some(10), Some(21)]);
        let elapsed_ns = view.now_ns - *start_ns.get_or_insert(view.now_ns);
        for thread in view.threads() {
            let unaccounted_ns = elapsed_ns - thread.run_time_ns - thread.wait_ns;
            assert!(unaccounted_ns < 50 * MS, "{unaccounted_ns}");
        }
        Ok(())
    });
}

#[test]
fn a_thread_is_awake_for_a_window_after_its_last_event() {
    thread_local!(static SEEN: RefCell<[u32; 3]> = const { RefCell::new([0; 3]) });
    let (mut last_ns, mut previous_ns) = (None, 0);
    let mix = [service(1, 2.0, 1000.0)];
    run_with(machine(1, None, 30), &mix, move |view, events, _| {
        for event in events {
            assert!((previous_ns..=view.now_ns).contains(&event.at_ns));
            last_ns = Some(event.at_ns);
        }
        previous_ns = view.now_ns;
        let app = &view.applications[0];
        let age_ns = view.now_ns - *last_ns.get_or_insert(view.now_ns);
        let awake = (app.awake_threads().len(), view.awake_applications().len());
        let expected = ((age_ns <= 200 * MS).into(), (age_ns <= 400 * MS).into());
        assert_eq!(awake, expected);
        assert_eq!(app.activity.0.iter().sum::<u64>(), view.window_ns);
        SEEN.with_borrow_mut(|seen| seen[awake.0 + awake.1] += 1);
        Ok(())
    });
    assert!(SEEN.take().iter().all(|&count| count > 20));
}

#[test]
fn a_requested_time_or_an_alarm_brings_a_decision() {
    let decisions = |script: fn(&View, &mut Plan)| {
        let mix = [Program::busy(2)];
        let outcome = run_with(machine(2, None, 1), &mix, move |view, _, plan| {
            script(view, plan);
            Ok(())
        });
        outcome.records[0].decisions
    };
    fn alarm(view: &View, plan: &mut Plan, threads: u32) {
        let usage_ns = 10 * MS;
        if view.window_ends {
            plan.set_default_alarm(Alarm { threads, usage_ns });
        } else {
            assert_eq!(view.window_ns, 12 * MS);
        }
    }
    assert_eq!(decisions(|_, _| {}), 10);
    let in_25_ms = |view: &View, plan: &mut Plan| plan.decide_at(view.now_ns + 25 * MS);
    assert_eq!(decisions(in_25_ms), 40);
    assert_eq!(decisions(|_, plan| plan.decide_at(0)), 10_000);
    assert_eq!(decisions(|_, plan| plan.follow_up()), 100);
    assert_eq!(decisions(|view, plan| alarm(view, plan, 1)), 20);
    assert_eq!(decisions(|view, plan| alarm(view, plan, 2)), 10);
}

#[test]
fn too_large_a_workload_is_refused_at_once() {
    let (busy, flooded) = (Program::busy, service(1, 1e4, 1.0));
    for (setup, program, message) in [
        (machine(1, None, 3600), flooded, "requests, and the limit"),
        (machine(512, None, 60), busy(512), "steps, and the limit"),
        (machine(513, Some(60), 1), busy(1), "1024 CPUs, not 1026"),
        (machine(1, None, 1), busy(4097), "4096 threads, not 4097"),
    ] {
        assert_fails(setup.check(&[&program]), message);
    }
}

/// The program `a` of a file with `text`, and the warnings.
fn read(text: &str) -> anyhow::Result<(Program, String)> {
    let warnings = RefCell::new(String::new());
    let warn = |warning: &str| warnings.borrow_mut().push_str(warning);
    let known = programs::read(file_with(text), &warn)?;
    Ok((*known.get("a")?, warnings.take()))
}

#[test]
fn a_file_of_programs_is_read_or_its_mistake_is_named() {
    let full = "Title\nRole;Weight;Class;Nice;Work us;Rate;Threads;Bench\nBorrower;300;IDLE;-5;1500;0,5;2;a\n";
    let expected = Program {
        class: SchedClass::Idle,
        nice: -5,
        weight: Some(300),
        role: Role::Borrower,
        ..service(2, 0.5, 1500.0)
    };
    assert_eq!(read(full).unwrap(), (expected, String::new()));
    let (program, warning) = read("bench,threads,nise,rate\na,3,5,-\n").unwrap();
    assert_eq!(program, Program::busy(3));
    assert!(warning.contains("line 1: the column \"nise\" is ignored"));

    assert_fails(
        read("bench,rate\na,1"),
        "line 1: the column threads is missing",
    );
    // Each follows the first two titles.
    for (rest, message) in [
        ("\n", "a header but no rows"),
        ("\na,0", "line 2: threads \"0\" is not from 1 to 4096"),
        ("\na,1\na,2", "line 3: \"a\" is a duplicate of line 2"),
        (",rate\na,1,5", "both rate and work_us"),
        (
            ",rate,work_us\na,1,2.000,5",
            "decimal mark or a thousands mark",
        ),
        (",nice\na,1,1.5", "not a whole number"),
        (
            ",class\na,1,fifo",
            "class \"fifo\" is not one of: normal, idle",
        ),
    ] {
        assert_fails(read(&format!("bench,threads{rest}")), message);
    }
}
