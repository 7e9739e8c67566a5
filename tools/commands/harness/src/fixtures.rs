// SPDX-License-Identifier: GPL-2.0

//! Workloads and results for the tests.

use crate::launch::Run;
use crate::results::{HostInfo, LoadRun, Outcome, Results, Step, Trial, STOCK};
use crate::workload::Workload;
use std::time::{Duration, UNIX_EPOCH};

pub(crate) const HOSTILE: &str = "<script>\u{1b}[2J\n&";

/// The workload of a file called `w`.
pub(crate) fn parse(text: &str) -> anyhow::Result<Workload> {
    Workload::from_toml("w".into(), &corral_control::toml::parse("w", text)?)
}

/// The same, with the version as its first line.
pub(crate) fn workload(text: &str) -> Workload {
    parse(&format!("version = 1\n{text}")).unwrap()
}

pub(crate) fn trial(repeat: usize, step: Step, walls: &[&[f64]], scale: f64) -> Trial {
    let run = |wall: &f64| Run {
        wall: wall * scale,
        cpu: wall * scale / 2.0,
        waiting: f64::NAN,
    };
    let runs = walls.iter().map(|walls| walls.iter().map(run).collect());
    Trial {
        repeat,
        step,
        is_complete: true,
        runs: runs.collect(),
        load: Vec::new(),
    }
}

/// Stock Linux slows two programs by 2 and 6. The plugin slows the first by about 3, and
/// the second by 3. The machine becomes slower with each repeat.
pub(crate) fn example() -> Results {
    let name = serde_json::to_string(HOSTILE).unwrap();
    let text = format!(
        "repeats = 3\n[[program]]\ncommand = 'a'\n\
         [[program]]\nname = {name}\ncommand = [{name}]\n\
         [[variant]]\nname = {name}\nplugins = 'hsp'\nenv.A = {name}"
    );
    let mut trials = Vec::new();
    for (repeat, noise) in [1.0, 1.02, 1.0 / 1.02].into_iter().enumerate() {
        let trial = |step, walls: &[&[f64]]| trial(repeat, step, walls, 1.0 + repeat as f64);
        trials.extend([
            trial(Step::Alone(0), &[&[1.0]]),
            trial(Step::Alone(1), &[&[2.0]]),
            trial(Step::Small(0), &[&[4.0]]),
            trial(Step::Small(1), &[&[6.0]]),
            trial(Step::Mix(0), &[&[1.0, 4.0], &[12.0]]),
            trial(Step::Mix(1), &[&[3.0 * noise], &[6.0]]),
        ]);
    }
    Results {
        workload: workload(&text),
        host: HostInfo {
            name: "db7".into(),
            ..HostInfo::default()
        },
        start: UNIX_EPOCH + Duration::from_secs(1_000_000_000),
        parameters: vec![[].into(), [("hsp.model".into(), HOSTILE.into())].into()],
        notes: Vec::new(),
        trials,
        outcome: Outcome::Complete,
        significance: Default::default(),
    }
}

/// The same beside a service. Alone its p50 and p99 are 0.1 and 0.2 ms, and under stock Linux 0.2
/// and 8 ms. The plugin leaves p50 as it is, and cuts p99 to about a quarter.
pub(crate) fn example_with_service() -> Results {
    let name = serde_json::to_string(HOSTILE).unwrap();
    let text = format!(
        "[[program]]\ncommand = 'a'\n[service]\ncommand = {name}\nname = {name}\n\
         ready = 'ready'\n[load]\ncommand = 'load'\nlatency = '{{p50:ms}} {{p99:ms}}'"
    );
    let mut results = example();
    results.workload.service = workload(&text).service;
    for repeat in 0..3 {
        let alone = trial(repeat, Step::ServiceAlone, &[], 1.0);
        results.trials.insert(7 * repeat, alone);
    }
    let run = results.trials[1].runs[0][0];
    for trial in &mut results.trials {
        let noise = [1.0, 1.02, 1.0 / 1.02][trial.repeat];
        let latencies = match trial.step {
            Step::ServiceAlone => vec![vec![0.1, 0.2]],
            Step::Mix(STOCK) => vec![vec![0.2, 4.0], vec![0.2, 16.0]],
            Step::Mix(_) => vec![vec![0.2 * noise, 2.0 * noise]],
            _ => Vec::new(),
        };
        let runs = latencies.into_iter();
        trial.load = Vec::from_iter(runs.map(|latencies| LoadRun { run, latencies }));
    }
    results
}
