// SPDX-License-Identifier: GPL-2.0

//! What a reader must know to interpret the results. All of it is fit to print.

use crate::results::{Results, Step};
use corral_io::escape::{printable, quoted};

/// Below this, starting a program is much of its time.
const SHORT_RUN_S: f64 = 0.5;

/// What ran, when, where and how often, each after its label.
pub(super) fn conditions(results: &Results) -> [[String; 2]; 4] {
    let (workload, host) = (&results.workload, &results.host);
    let time = humantime::format_rfc3339_seconds(results.start).to_string();
    let mut machine = vec![host.name.clone()];
    machine.extend(host.cpu_model.clone());
    machine.push(format!("CPUs {}", host.cpus));
    if results.is_hybrid() {
        machine.push(format!("small cores {}", host.small_cpus));
    }
    machine.push(format!("Linux {}", host.kernel));
    let (evidence, repeats, runs) = (results.evidence(), workload.repeats, workload.runs);
    let method = format!("{evidence}; repeats: {repeats}; runs in a mix: {runs} or more");
    [
        ("Workload", workload.title.clone()),
        ("Date", format!("{} {} UTC", &time[..10], &time[11..16])),
        ("Machine", machine.join(", ")),
        ("Method", method + "; brackets are 95% intervals"),
    ]
    .map(|(label, text)| [label.into(), printable(&text)])
}

pub(super) fn notes(results: &Results) -> Vec<String> {
    let mut notes = results.notes.clone();
    if results.host.is_modelled {
        notes.push("corral_testbed stands in for some of the hardware".into());
    }
    for variant in &results.workload.variants {
        if !variant.plugins.is_empty() && !variant.environment.is_empty() {
            notes.push(format!(
                "{} also sets variables, so its results are not its plugins' alone",
                quoted(&variant.name)
            ));
        }
    }
    let runs = results.trials.iter().flat_map(|trial| &trial.runs);
    if runs.flatten().any(|run| run.waiting.is_nan()) {
        notes.push("waiting is unknown; it takes CONFIG_PSI, and on some kernels psi=1".into());
    }
    for (index, program) in results.workload.programs.iter().enumerate() {
        let alone = results.times(Step::Alone(index), index);
        if alone.is_some_and(|times| times.seconds.value < SHORT_RUN_S) {
            let name = quoted(&program.name);
            notes.push(format!(
                "{name} is so short that starting it counts; give it more work"
            ));
        }
    }
    let alone = results.trials_of(Step::ServiceAlone);
    let mut loads = alone.flat_map(|trial| &trial.load);
    if loads.any(|load| load.run.wall < SHORT_RUN_S) {
        let note = "the load is so short that the pauses between its runs count; make it longer";
        notes.push(note.into());
    }
    Vec::from_iter(notes.iter().map(|note| format!("Note: {note}.")))
}
