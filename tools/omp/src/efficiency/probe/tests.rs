// SPDX-License-Identifier: GPL-2.0 OR MIT

use super::*;

const THREADS: u32 = 8;

/// One long loop whose threads are always busy.
struct Loop {
    /// Its speedup with all threads.
    speedup: f64,
    /// The time of a chunk on one thread, by the milliseconds since the start.
    chunk_ms: fn(f64) -> f64,
    obeys: bool,
    is_granted: bool,
    target_changes_at_ms: f64,
    is_capped: bool,
    now_ms: f64,
    cpu_ms: f64,
    chunks: f64,
}

impl Loop {
    fn new(speedup: f64) -> Self {
        Self {
            speedup,
            chunk_ms: |_| 0.5,
            obeys: true,
            is_granted: true,
            target_changes_at_ms: f64::MAX,
            is_capped: false,
            now_ms: 0.0,
            cpu_ms: 0.0,
            chunks: 0.0,
        }
    }

    /// The inflation in tenths, and the cost in milliseconds.
    fn probe(mut self) -> (Option<u32>, u64) {
        let Outcome { inflation, cost_ns } = run(&mut self, THREADS, [64, 8]);
        assert!(!self.is_capped);
        let tenths = inflation.map(|inflation| (inflation.factor * 10.0).round() as u32);
        (tenths, cost_ns / 1_000_000)
    }
}

impl ProbeTarget for Loop {
    fn read(&self) -> Reading {
        Reading {
            wall_ns: (self.now_ms * 1e6) as u64,
            parallel_ns: (self.now_ms * 1e6) as u64,
            cpu_ns: (self.cpu_ms * 1e6) as u64,
            work: self.chunks as u64,
            steps: self.chunks as u64,
        }
    }

    fn wait(&mut self, time: Duration) -> bool {
        let ms = time.as_millis() as f64;
        let (cores, speedup) = if self.is_capped && self.obeys {
            (1.0, 1.0)
        } else {
            (THREADS.into(), self.speedup)
        };
        self.chunks += ms * speedup / (self.chunk_ms)(self.now_ms);
        self.cpu_ms += ms * cores;
        self.now_ms += ms;
        self.now_ms < self.target_changes_at_ms
    }

    fn cap(&mut self, is_capped: bool) {
        self.is_capped = is_capped;
    }

    fn is_capped(&self) -> bool {
        self.is_capped && self.is_granted
    }

    fn is_changing(&self) -> bool {
        self.is_capped && !self.is_granted
    }
}

fn with_chunks(chunk_ms: fn(f64) -> f64) -> Loop {
    Loop {
        chunk_ms,
        ..Loop::new(4.0)
    }
}

#[test]
fn busy_threads_that_gain_little_show_as_inflation() {
    assert_eq!(Loop::new(8.0).probe(), (Some(10), 50));
    assert_eq!(Loop::new(2.0).probe(), (Some(40), 50));
}

#[test]
fn a_trend_in_the_work_cancels() {
    assert_eq!(with_chunks(|ms| 0.5 + ms / 1000.0).probe().0, Some(20));
}

#[test]
fn a_new_phase_gives_no_result() {
    let phases = with_chunks(|ms| if ms < 70.0 { 0.5 } else { 0.1 });
    assert_eq!(phases.probe().0, None);
}

#[test]
fn coarse_chunks_cost_nothing() {
    assert_eq!(with_chunks(|_| 100.0).probe(), (None, 0));
}

#[test]
fn a_team_that_ignores_the_cap_gives_no_result() {
    let mut rigid = Loop::new(8.0);
    rigid.obeys = false;
    assert_eq!(rigid.probe().0, None);
}

#[test]
fn a_cap_that_is_refused_costs_nothing() {
    let mut refused = Loop::new(8.0);
    refused.is_granted = false;
    assert_eq!(refused.probe(), (None, 0));
}

#[test]
fn a_new_target_ends_the_probe() {
    let mut resized = Loop::new(8.0);
    resized.target_changes_at_ms = 60.0;
    assert_eq!(resized.probe(), (None, 20));
}
