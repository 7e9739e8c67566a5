// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The promises of the beacon policy.

use crate::scene::{cpus, MS};
use crate::stage::Stage;
use corral_beacon::{Mode, FOLLOW_UP_NS};
use corral_policy::{ApplicationId, Cache, Cpu, CpuSet, List, PerfEvent, Sample};
use fastrand::Rng;

/// How many of `jobs` run.
fn running(stage: &mut Stage, jobs: &[ApplicationId]) -> usize {
    jobs.iter().filter(|&&job| stage.runs(job)).count()
}

/// Decides `ms` later, with a CPU for each job that runs, as far as there are any.
fn spread_and_decide(stage: &mut Stage, ms: u64) {
    let view = &mut stage.scene.view;
    let threads = view.applications.iter_mut().map(|app| &mut app.threads[0]);
    for (thread, cpu) in threads
        .filter(|thread| thread.runnable && thread.hints.beacon.is_some())
        .zip(view.cpus.iter())
    {
        thread.cpu = cpu;
    }
    stage.decide(ms);
}

/// One group whose cache has 10 ways.
fn with_cache_allocation(list: &str) -> Stage {
    let mut stage = Stage::new([cpus(list)]);
    let cache = Cache {
        cpus: cpus(list),
        ways: 10,
        ..Cache::default()
    };
    stage.scene.view.caches = List::collect([cache]).unwrap();
    stage
}

fn ways_of(stage: &mut Stage, job: ApplicationId) -> Option<u32> {
    let id = stage.thread(job).id;
    corral_policy::find(stage.plan.thread_limits(), id)?.max_ways
}

#[test]
fn no_job_waits_past_the_bound_in_all() {
    let (mut longest_ms, mut suspensions) = (0, 0);
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let mut stage = Stage::new([cpus("0-2"), cpus("3")]);
        stage.parameters.max_wait_ms = rng.u64(..3000);
        stage.parameters.idle_ms = [20, 60_000][rng.usize(..2)];
        let mut jobs: Vec<(ApplicationId, u64)> = Vec::new();
        for _ in 0..150 {
            let pause_ms = rng.u64(..=FOLLOW_UP_NS / MS);
            for (id, waited_ms) in &mut jobs {
                *waited_ms += if stage.runs(*id) { 0 } else { pause_ms };
                assert!(*waited_ms <= stage.parameters.max_wait_ms, "seed {seed}");
                longest_ms = longest_ms.max(*waited_ms);
            }
            for _ in 0..rng.u8(..3) {
                let id = stage.announce(rng.bool(), rng.u64(..20), rng.u64(..5000));
                stage.thread(id).allowed = [cpus("0-3"), cpus("3"), CpuSet::EMPTY][rng.usize(..3)];
                jobs.push((id, 0));
            }
            spread_and_decide(&mut stage, pause_ms);
            suspensions += stage.plan.suspensions().len();
            assert!(stage.plan.wants_follow_up() || jobs.iter().all(|job| stage.runs(job.0)));
            jobs.retain(|&(id, _)| {
                let stays = rng.u8(..20) > 0;
                if !stays {
                    stage.scene.remove(id);
                }
                stays
            });
        }
    }
    assert!(longest_ms > 2500 && suspensions > 0);
}

#[test]
fn a_core_idles_no_longer_than_it_may() {
    let mut stage = Stage::new([cpus("0-1")]);
    stage.parameters.idle_ms = 20;
    let jobs = [(); 3].map(|()| stage.announce(true, 10, 9000));
    for pause_ms in [0, 1, 18] {
        stage.decide(pause_ms);
        assert_eq!(jobs.map(|job| stage.runs(job)), [true, false, false]);
    }
    stage.decide(1);
    stage.thread(jobs[1]).cpu = Cpu::new(1).unwrap();
    (0..3).for_each(|_| stage.decide(100));
    assert_eq!(jobs.map(|job| stage.runs(job)), [true, true, false]);
    assert_eq!(stage.plan.grant(jobs[2]).unwrap().held, 1);
}

/// Jobs of `ms` that each fill the cache, of a launcher that is about to fill all of `cores`.
fn launched(cores: u32, ms: u64) -> (Stage, Vec<ApplicationId>) {
    let mut stage = Stage::new([cpus(&format!("0-{}", cores - 1))]);
    (stage.parameters.idle_ms, stage.parameters.start_ms) = (20, 500);
    stage.parameters.overlap_percent = 0;
    let jobs = Vec::from_iter((0..cores).map(|_| stage.announce(true, 10, ms)));
    let batch = corral_policy::ProcessHints {
        desire: Some(cores),
        ..Default::default()
    };
    stage.scene.app(jobs[0]).hints.push(batch).unwrap();
    (stage, jobs)
}

#[test]
fn cores_are_kept_for_promised_jobs_but_not_for_good() {
    for (cores, loop_ms, patience_ms) in [(2, 800, 500), (4, 800, 100), (4, 9000, 500)] {
        let (mut stage, jobs) = launched(cores, loop_ms);
        stage.decide(0);
        stage.decide(patience_ms - 1);
        assert_eq!(running(&mut stage, &jobs), 1);
        stage.decide(1);
        assert_eq!(running(&mut stage, &jobs), jobs.len());
    }
}

#[test]
fn an_overflowing_loop_gives_its_core_to_other_work() {
    for (allowed, expected) in [("0-3", 2), ("0", 4)] {
        let mut stage = with_cache_allocation("0-3");
        let jobs = [(); 4].map(|()| stage.announce(true, 9, 9000));
        stage.decide(0);
        assert_eq!(running(&mut stage, &jobs), 4);
        assert_eq!(stage.plan.grant(jobs[3]).unwrap().held, 1);
        let other = stage.scene.add([cpus(allowed); 3]);
        let threads = stage.scene.app(other).threads.iter_mut();
        threads.for_each(|thread| thread.runnable = true);
        spread_and_decide(&mut stage, 1);
        assert_eq!(running(&mut stage, &jobs[..expected]), expected);
        assert_eq!(running(&mut stage, &jobs), expected);
    }
}

#[test]
fn one_loop_at_a_time_overlaps() {
    let mut stage = Stage::new([cpus("0-7")]);
    let jobs = [(); 6].map(|()| stage.announce(true, 5, 1000));
    stage.decide(0);
    stage.decide(950);
    assert_eq!(running(&mut stage, &jobs), 3);

    // The same holds where the CPUs are what is short.
    let mut stage = Stage::new([cpus("0-1")]);
    let jobs = [(); 6].map(|()| stage.announce(false, 1, 1000));
    stage.decide(0);
    stage.decide(950);
    assert_eq!(running(&mut stage, &jobs), 3);
}

#[test]
fn beside_idle_cores_an_overflowing_loop_is_not_reported_as_held() {
    let mut stage = with_cache_allocation("0-3");
    let jobs = [(); 2].map(|()| stage.announce(true, 9, 9000));
    (0..2).for_each(|_| spread_and_decide(&mut stage, 1));
    assert_eq!(
        (running(&mut stage, &jobs), stage.plan.grant(jobs[1])),
        (2, None)
    );
}

/// Eight cores, of which four can have a share, once loops have taken `percent` of their forecasts
/// with the cache overflowing. As many further loops wait.
fn after_an_overflow(percent: u64) -> (Stage, [ApplicationId; 8]) {
    let mut stage = Stage::new([cpus("0-7")]);
    (stage.parameters.idle_ms, stage.parameters.overlap_percent) = (0, 0);
    let announce = |stage: &mut Stage| {
        let job = stage.announce(true, 0, 1000);
        stage
            .thread(job)
            .hints
            .beacon
            .as_mut()
            .unwrap()
            .footprint_bytes = 2500 << 10;
        job
    };
    for (count, ms) in [(4, 1000), (8, 10 * percent)] {
        let jobs = Vec::from_iter((0..count).map(|_| announce(&mut stage)));
        spread_and_decide(&mut stage, 0);
        assert_eq!(running(&mut stage, &jobs), count);
        jobs.iter().for_each(|&job| stage.complete(job));
        stage.decide(ms);
    }
    let jobs = [(); 8].map(|()| announce(&mut stage));
    (stage, jobs)
}

#[test]
fn cores_idle_if_more_loops_would_get_less_done() {
    for (percent, expected) in [(190, 8), (210, 4)] {
        let (mut stage, jobs) = after_an_overflow(percent);
        (0..3).for_each(|_| spread_and_decide(&mut stage, 50));
        assert_eq!(running(&mut stage, &jobs), expected, "{percent}");
    }
}

#[test]
fn an_overflow_is_judged_by_the_cores_that_other_work_leaves_it() {
    let (mut stage, jobs) = after_an_overflow(160);
    let other = stage.scene.add([cpus("6"), cpus("7")]);
    let threads = stage.scene.app(other).threads.iter_mut();
    threads.for_each(|thread| thread.runnable = true);
    for _ in 0..5 {
        spread_and_decide(&mut stage, 10);
        assert_eq!(running(&mut stage, &jobs), 4);
    }
}

#[test]
fn the_last_loops_of_an_overflow_are_suspended() {
    let (mut stage, jobs) = after_an_overflow(140);
    spread_and_decide(&mut stage, 0);
    // Four loops with room get as much done as 5.6 without.
    for (job, ms, expected) in [(7, 1400, 7), (6, 0, 6), (5, 0, 4)] {
        stage.complete(jobs[job]);
        stage.decide(ms);
        assert_eq!(running(&mut stage, &jobs), expected);
    }
    let fifth = stage.thread(jobs[4]).id;
    assert_eq!(stage.plan.suspensions(), [fifth]);
    assert_eq!(stage.plan.grant(jobs[4]).unwrap().held, 1);
}

#[test]
fn an_overflow_takes_every_core_until_half_of_the_waiting_loops_have_begun() {
    let mut stage = Stage::new([cpus("0-3")]);
    (stage.parameters.idle_ms, stage.parameters.overlap_percent) = (0, 0);
    let jobs = [(); 13].map(|()| stage.announce(true, 10, 0));
    stage.decide(0);
    stage.scene.rigid(4);
    stage.parameters.idle_ms = 60_000;
    let mut counts = Vec::new();
    for &job in &jobs[1..6] {
        stage.complete(job);
        stage.decide(1);
        counts.push(running(&mut stage, &jobs));
    }
    assert_eq!(counts, [4, 4, 4, 1, 1]);
}

#[test]
fn a_change_of_mode_suspends_loops_but_only_after_their_turn() {
    let mut stage = Stage::new([cpus("0-1")]);
    let reusers = [(); 2].map(|()| stage.announce(true, 10, 9000));
    let streams = [(); 2].map(|()| stage.announce(false, 1, 9000));
    let states = [0, 249, 1, 249, 1].map(|ms| {
        stage.decide(ms);
        (
            stage.mode(),
            running(&mut stage, &reusers),
            running(&mut stage, &streams),
        )
    });
    let (reuse, stream) = ((Mode::Reuse, 1, 0), (Mode::Stream, 0, 2));
    assert_eq!(states, [reuse, reuse, stream, stream, reuse]);
}

#[test]
fn with_cache_allocation_the_other_loops_run_in_one_way() {
    let mut stage = with_cache_allocation("0-3");
    let jobs = [(true, 5), (true, 5), (false, 1), (true, 99)]
        .map(|(reuses, megabytes)| stage.announce(reuses, megabytes, 9000));
    stage.thread(jobs[2]).hints.bandwidth_limit_mbps = Some(7);
    stage.decide(0);
    assert_eq!(running(&mut stage, &jobs), 4);
    assert_eq!(
        jobs.map(|job| ways_of(&mut stage, job)),
        [None, Some(1), Some(1), Some(1)]
    );
    assert_eq!(stage.plan.thread_limits()[1].1.cap_mbps, Some(7));

    stage.complete(jobs[0]);
    stage.decide(1);
    assert_eq!(
        jobs.map(|job| ways_of(&mut stage, job)),
        [None, None, Some(1), Some(1)]
    );
    stage.complete(jobs[1]);
    stage.decide(1);
    assert_eq!(stage.plan.thread_limits(), []);
}

#[test]
fn no_overflow_ways_leave_the_cache_whole() {
    let mut stage = with_cache_allocation("0-3");
    stage.parameters.overflow_ways = 0;
    let jobs = [(); 3].map(|()| stage.announce(true, 5, 9000));
    (0..3).for_each(|_| spread_and_decide(&mut stage, 1));
    assert_eq!(
        (running(&mut stage, &jobs), stage.plan.thread_limits()),
        (2, &[][..])
    );
}

#[test]
fn a_loop_is_light_below_the_size_of_a_cores_own_cache() {
    for (private_bytes, expected) in [(None, 1), (Some(2 << 20), 2)] {
        let mut stage = Stage::new([cpus("0-3")]);
        stage.scene.view.groups[0].private_bytes = private_bytes;
        let jobs = [10, 1].map(|megabytes| stage.announce(true, megabytes, 9000));
        stage.decide(0);
        assert_eq!(running(&mut stage, &jobs), expected);
    }
}

#[test]
fn a_light_loop_neither_waits_nor_takes_a_share() {
    let mut stage = Stage::new([cpus("0-7")]);
    stage.parameters.light_kb = 2048;
    let jobs = [(false, 1), (true, 10), (true, 1), (true, 2), (true, 1)]
        .map(|(reuses, megabytes)| stage.announce(reuses, megabytes, 9000));
    let guessed = stage.thread(jobs[4]).hints.beacon.as_mut().unwrap();
    guessed.is_expected = true;
    stage.decide(0);
    assert_eq!(
        jobs.map(|job| stage.runs(job)),
        [true, true, true, false, false]
    );
}

#[test]
fn a_loop_goes_to_the_cache_that_has_room() {
    let mut stage = Stage::new([cpus("0-1"), cpus("2-3")]);
    let jobs = [(); 3].map(|()| stage.announce(true, 6, 9000));
    stage.decide(0);
    let places = jobs.map(|id| {
        let thread = stage.thread(id).id;
        stage.plan.placement(id, thread).copied()
    });
    assert_eq!(places, [Some(cpus("0-1")), Some(cpus("2-3")), None]);
}

/// Decides after a sample in which each of `jobs` that runs has missed `percent` of its references.
fn sample(stage: &mut Stage, jobs: &[ApplicationId], percent: impl Fn(ApplicationId) -> u64) {
    for &id in jobs {
        let mut sample = Sample {
            thread: stage.thread(id).id,
            run_time_ns: MS,
            events: &[PerfEvent::CacheReferences, PerfEvent::CacheMisses],
            ..Sample::default()
        };
        [sample.counts[0], sample.counts[1]] = [20_000, 200 * percent(id)].map(Some);
        if stage.runs(id) {
            stage.scene.app(id).samples.push(sample).unwrap();
        }
    }
    stage.decide(10);
}

#[test]
fn counters_find_how_many_loops_the_cache_really_holds() {
    for fitting in [8, 10, 25] {
        let mut stage = Stage::new([cpus("0-31")]);
        let jobs = [(); 32].map(|()| stage.announce(true, 1, 60_000));
        let mut counts = Vec::new();
        for _ in 0..300 {
            let count = running(&mut stage, &jobs);
            sample(&mut stage, &jobs, |_| if count > fitting { 90 } else { 1 });
            counts.push(count);
        }
        // It keeps trying for more, but briefly.
        let is_close = |&&count: &&usize| (fitting - fitting / 8..=fitting).contains(&count);
        assert!(
            counts[100..].iter().filter(is_close).count() >= 160,
            "{counts:?}"
        );
    }
}

#[test]
fn a_loop_that_has_understated_its_footprint_loses_its_share() {
    let mut stage = with_cache_allocation("0-3");
    let jobs = [(); 3].map(|()| stage.announce(true, 1, 60_000));
    for _ in 0..20 {
        sample(&mut stage, &jobs, |job| if job == jobs[2] { 95 } else { 1 });
    }
    assert_eq!(
        jobs.map(|job| ways_of(&mut stage, job)),
        [None, None, Some(1)]
    );
}

#[test]
fn counters_correct_the_traffic_of_an_expected_stream() {
    for is_expected in [true, false] {
        let mut stage = Stage::new([cpus("0-3")]);
        let modest = stage.announce(false, 1, 9000);
        stage
            .thread(modest)
            .hints
            .beacon
            .as_mut()
            .unwrap()
            .is_expected = is_expected;
        stage.decide(0);
        sample(&mut stage, &[modest], |_| 100);
        let next = stage.announce(false, 9, 9000);
        stage.decide(1);
        assert_eq!(stage.runs(next), !is_expected);
    }
}

#[test]
fn a_fresh_instance_does_not_begin_a_wait_anew() {
    let mut stage = Stage::new([cpus("0-3")]);
    let jobs = [(); 2].map(|()| stage.announce(true, 10, 9000));
    stage.decide(0);
    stage.policy = Default::default();
    stage.decide(1);
    assert!(stage.runs(jobs[1]));
}

#[test]
fn brief_loops_that_keep_coming_leave_no_other_core_idle() {
    for (cores, light_kb) in [("0-3", 0), ("0-2", 2048)] {
        let mut stage = Stage::new([cpus(cores)]);
        (stage.parameters.idle_ms, stage.parameters.light_kb) = (20, light_kb);
        stage.announce(true, 5, 9000);
        let (brief, stream) = (stage.announce(true, 1, 12), stage.announce(false, 9, 9000));
        for serial in 1..4 {
            let beacon = stage.thread(brief).hints.beacon.as_mut().unwrap();
            (beacon.serial, beacon.waits) = (serial, true);
            stage.thread(brief).runnable = false;
            stage.decide(12);
        }
        assert!(stage.runs(stream), "{light_kb}");
    }
}

#[test]
fn the_desire_of_a_runtime_keeps_no_core() {
    let mut stage = Stage::new([cpus("0-1")]);
    stage.parameters.idle_ms = 20;
    let jobs = [(); 2].map(|()| stage.announce(true, 10, 9000));
    let pool = corral_policy::ProcessHints {
        malleable: true,
        desire: Some(2),
        ..Default::default()
    };
    stage.scene.app(jobs[0]).hints.push(pool).unwrap();
    [0, 0, 20].into_iter().for_each(|ms| stage.decide(ms));
    assert!(stage.runs(jobs[1]));
}

#[test]
fn each_cache_admits_three_quarters_of_its_own_size() {
    let mut stage = Stage::new([cpus("0-3"), cpus("4-7")]);
    stage.parameters.cache_kb = 0;
    for (group, megabytes) in stage.scene.view.groups.iter_mut().zip([16, 6]) {
        group.cache_bytes = Some(megabytes << 20);
    }
    let jobs = [(); 6].map(|()| stage.announce(true, 4, 9000));
    stage.decide(1);
    assert_eq!(running(&mut stage, &jobs), 4);
}

#[test]
fn the_groups_of_a_socket_share_the_machines_peak() {
    for (sockets, peak_mbps, expected) in [
        ([0, 1], Some(1000), 4),
        ([0, 0], Some(1000), 2),
        ([0, 0], None, 6),
    ] {
        let mut stage = Stage::new([cpus("0-3"), cpus("4-7")]);
        (stage.parameters.peak_mbps, stage.scene.view.peak_mbps) = (0, peak_mbps);
        for (group, socket) in stage.scene.view.groups.iter_mut().zip(sockets) {
            group.location.socket = Some(socket);
        }
        let jobs = [(); 6].map(|()| stage.announce(false, 400, 1000));
        stage.decide(1);
        assert_eq!(running(&mut stage, &jobs), expected);
    }
}
