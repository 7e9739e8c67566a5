// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The promises of the beacon policy.

use crate::scene::{cpus, MS};
use crate::stage::Stage;
use corral_beacon::FOLLOW_UP_NS;
use corral_policy::{ApplicationId, Cpu, CpuSet, PerfEvent, Sample};
use fastrand::Rng;

#[test]
fn no_job_waits_past_the_bound() {
    let mut longest_ns = 0;
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let mut stage = Stage::new([cpus("0-2"), cpus("3")]);
        stage.parameters.max_wait_ms = rng.u64(..3000);
        let mut jobs: Vec<(ApplicationId, u64)> = Vec::new();
        for _ in 0..150 {
            let pause_ms = rng.u64(..=FOLLOW_UP_NS / MS);
            let now_ns = stage.scene.view.now_ns + pause_ms * MS;
            for _ in 0..rng.u8(..3) {
                let id = stage.announce(rng.bool(), rng.u64(..20), rng.u64(..5000));
                stage.thread(id).allowed = [cpus("0-3"), cpus("3"), CpuSet::EMPTY][rng.usize(..3)];
                jobs.push((id, now_ns));
            }
            for &(id, since_ns) in &jobs {
                if !stage.runs(id) {
                    assert!(
                        now_ns - since_ns <= stage.parameters.max_wait_ms * MS,
                        "seed {seed}"
                    );
                    longest_ns = longest_ns.max(now_ns - since_ns);
                }
            }
            stage.decide(pause_ms);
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
    assert!(longest_ns > 2500 * MS);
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

#[test]
fn a_core_is_kept_for_a_promised_job_but_not_for_good() {
    let mut stage = Stage::new([cpus("0-2")]);
    (stage.parameters.idle_ms, stage.parameters.start_ms) = (20, 500);
    let jobs = [(); 3].map(|()| stage.announce(true, 10, 9000));
    let batch = corral_policy::ProcessHints {
        desire: Some(2),
        ..Default::default()
    };
    stage.scene.app(jobs[0]).hints.push(batch).unwrap();
    [0, 0, 20].into_iter().for_each(|ms| stage.decide(ms));
    assert_eq!(jobs.map(|job| stage.runs(job)), [true, true, false]);
    stage.thread(jobs[1]).cpu = Cpu::new(1).unwrap();
    [0, 499].into_iter().for_each(|ms| stage.decide(ms));
    assert!(!stage.runs(jobs[2]));
    stage.decide(1);
    assert!(stage.runs(jobs[2]));
}

#[test]
fn one_loop_at_a_time_overlaps_and_none_after_a_late_one() {
    let mut stage = Stage::new([cpus("0-7")]);
    let jobs = [(); 6].map(|()| stage.announce(true, 5, 1000));
    let running = |stage: &mut Stage| jobs.iter().filter(|&&job| stage.runs(job)).count();
    stage.decide(0);
    stage.decide(950);
    assert_eq!(running(&mut stage), 3);
    stage.decide(200);
    jobs[..2].iter().for_each(|&job| stage.complete(job));
    stage.decide(1);
    stage.decide(750);
    assert_eq!(running(&mut stage), 2);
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

fn sample(stage: &mut Stage, id: ApplicationId, instructions: u64, misses: u64) {
    let mut sample = Sample {
        thread: stage.thread(id).id,
        run_time_ns: MS,
        events: &[
            PerfEvent::Instructions,
            PerfEvent::Cycles,
            PerfEvent::CacheMisses,
        ],
        ..Sample::default()
    };
    [sample.counts[0], sample.counts[1], sample.counts[2]] = [instructions, 1000, misses].map(Some);
    stage.scene.app(id).samples.push(sample).unwrap();
    stage.decide(1);
}

#[test]
fn counters_correct_an_expected_beacon() {
    for (reuses, is_expected) in [(true, true), (false, true), (true, false), (false, false)] {
        let mut stage = Stage::new([cpus("0-3")]);
        let modest = stage.announce(reuses, 1, 9000);
        stage
            .thread(modest)
            .hints
            .beacon
            .as_mut()
            .unwrap()
            .is_expected = is_expected;
        stage.decide(0);
        sample(&mut stage, modest, 2000, 0);
        sample(&mut stage, modest, 1000, 20_000);
        let next = stage.announce(reuses, 9, 9000);
        stage.decide(1);
        assert_eq!(stage.runs(next), !is_expected, "{reuses}");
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
    for (cores, light_kb) in [("0-3", 0), ("0-1", 2048)] {
        let mut stage = Stage::new([cpus(cores)]);
        (stage.parameters.idle_ms, stage.parameters.light_kb) = (20, light_kb);
        stage.announce(true, 5, 9000);
        let (brief, stream) = (stage.announce(true, 1, 12), stage.announce(false, 9, 9000));
        for serial in 1..4 {
            let beacon = stage.thread(brief).hints.beacon.as_mut().unwrap();
            (beacon.serial, beacon.waits) = (serial, true);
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
fn each_cache_admits_by_its_own_size() {
    let mut stage = Stage::new([cpus("0-3"), cpus("4-7")]);
    stage.parameters.cache_kb = 0;
    for (group, megabytes) in stage.scene.view.groups.iter_mut().zip([12, 4]) {
        group.cache_bytes = Some(megabytes << 20);
    }
    let jobs = [(); 6].map(|()| stage.announce(true, 4, 9000));
    stage.decide(1);
    assert_eq!(jobs.iter().filter(|&&job| stage.runs(job)).count(), 4);
}

#[test]
fn the_groups_of_a_socket_share_the_machines_peak() {
    for (sockets, peak_mbps, running) in [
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
        assert_eq!(jobs.iter().filter(|&&job| stage.runs(job)).count(), running);
    }
}
