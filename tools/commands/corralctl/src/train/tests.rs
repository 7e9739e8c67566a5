// SPDX-License-Identifier: GPL-2.0

use super::{
    commands::gather,
    pairing::{pair, Example},
    prepare,
    recording::Recording,
    report::Report,
    validation, Program,
};
use corral_algorithms::speedup::{Feature, Features, Model, Regression, COUNTING};
use corral_plugins::recorder::{Parameters, Recorder};
use corral_policy::{
    prelude::*,
    ApplicationId,
    CoreType::{self, Big, Small},
    ThreadId,
};
use std::{fs, iter, path::Path};

/// The thread that was there before the recording began, as `corralctl` is.
const BYSTANDER: u64 = 1;

/// What the real plugin publishes for windows of 20 ms, each a thread and its instructions. Its
/// text is read after every `read_every` of them.
fn record(core_type: CoreType, windows: &[(u64, u64)], read_every: usize) -> Recording {
    let mut view = View {
        cpus: CpuSet::parse("0-3").unwrap(),
        big_cpus: CpuSet::parse("0").unwrap(),
        slow_cpus: CpuSet::parse("3").unwrap(),
        ..View::default()
    };
    let (id, mut app, mut thread) = (ApplicationId(7), Application::default(), Thread::default());
    (app.id, thread.id) = (id, ThreadId(BYSTANDER));
    app.threads.push(thread).unwrap();
    view.applications.push(app).unwrap();
    let parameters = Parameters {
        application: id.0,
        core_type: core_type as usize,
    };

    let (mut recorder, mut recording, mut tag) =
        (Recorder::default(), Recording::new(core_type), 0);
    for batch in iter::once(&[][..]).chain(windows.chunks(read_every)) {
        let samples = batch.iter().map(|&(thread, instructions)| Sample {
            thread: ThreadId(thread),
            core_type,
            tag,
            run_time_ns: 20_000_000,
            events: COUNTING.on(core_type),
            counts: std::array::from_fn(|slot| [instructions, 25].get(slot).copied()),
            thread_class: None,
            occupancy_bytes: None,
        });
        view.applications[0].samples = List::collect(samples).unwrap();
        let (mut plan, mut text) = (Plan::default(), String::new());
        let decided = recorder.decide(&view, &parameters, &mut plan, &mut Budget::default());
        assert!(decided.is_ok());
        let cpus = CpuSet::parse(["0", "1-2"][core_type as usize]).unwrap();
        assert_eq!(plan.placement(id, thread.id), Some(&cpus));
        tag = plan.window(id).unwrap().tag;
        (Recorder::REPORTS[0].1)(&recorder, &mut text).unwrap();
        // A second look finds nothing new.
        (0..2).for_each(|_| recording.add(&text).unwrap());
    }
    recording
}

/// One thread's phases, each a number of windows and the instructions in each.
fn phases(core_type: CoreType, phases: &[(usize, u64)]) -> Recording {
    let windows = phases.iter().flat_map(|&(len, each)| vec![(2, each); len]);
    record(core_type, &Vec::from_iter(windows), 3)
}

fn factors(examples: &[Example]) -> Vec<f64> {
    let rounded = |example: &Example| (example.factor * 1e6).round() / 1e6;
    examples.iter().map(rounded).collect()
}

#[test]
fn a_window_is_paired_with_the_time_of_the_same_instructions() {
    // 900 instructions that gain 3 times, then 600 that gain 1.5 times.
    let runs = [
        phases(Big, &[(3, 300), (4, 150)]),
        phases(Small, &[(15, 100)]),
    ];
    let [big, small] = pair(&runs, 0).unwrap();
    assert_eq!(factors(&big), [vec![3.0; 3], vec![1.5; 4]].concat());
    assert_eq!(factors(&small), [vec![3.0; 9], vec![1.5; 6]].concat());
    let branches = big[0].features.get(Feature::named("branches").unwrap());
    assert_eq!(branches, Some(Fixed::ratio(25_000, 300)));
}

#[test]
fn a_window_across_two_phases_gets_their_mean_and_an_unmatched_one_nothing() {
    let runs = [
        phases(Big, &[(7, 200)]),
        phases(Small, &[(3, 100), (19, 50)]),
    ];
    let [big, _] = pair(&runs, 0).unwrap();
    assert_eq!(factors(&big), [2.0, 3.0, 4.0, 4.0, 4.0, 4.0]);
}

#[test]
fn missed_windows_and_bystanders_shift_nothing() {
    let mut windows = [vec![(2, 100); 200], vec![(2, 50); 200]].concat();
    windows.insert(300, (BYSTANDER, 9999));
    let runs = [phases(Big, &[(150, 200)]), record(Small, &windows, 200)];
    assert!(runs[1].windows.len() < 300);
    let [big, _] = pair(&runs, 0).unwrap();
    assert_eq!(factors(&big), [vec![2.0; 100], vec![4.0; 50]].concat());
}

#[test]
fn unsuitable_programs_are_told_apart() {
    let check = |threads: &[u64]| {
        let windows = Vec::from_iter(threads.iter().map(|&thread| (thread, 100)));
        record(Big, &windows, 2).check()
    };
    let refusal = |threads: &[u64]| check(threads).unwrap_err();
    assert!(refusal(&[2; 4]).contains("too short"));
    assert!(refusal(&[2, 3].repeat(10)).contains("multi-threaded"));
    assert_eq!(check(&[2, 3, 3, 3, 4, 4, 4, 2]), Ok(()));

    let mut strayed = Recording::new(Small);
    strayed.windows = phases(Big, &[(9, 100)]).windows;
    let refusal = strayed.check().unwrap_err();
    assert!(refusal.contains("did not stay on the small"));
    assert!(strayed.add("0 0 0 2 big 20 1 2").is_err());

    // It runs for two seconds, whatever it gets done.
    let timed = [phases(Big, &[(100, 200)]), phases(Small, &[(100, 100)])];
    assert!(pair(&timed, 5).is_err_and(|reason| reason.contains("20000 instructions on big cores")));
    assert!(pair(&timed, 50).is_ok());
}

/// A program whose windows have these values of `ipc` and `loads`, and these factors.
fn program(windows: impl IntoIterator<Item = (f64, f64, f64)>) -> Program {
    let examples = Vec::from_iter(windows.into_iter().map(|(ipc, loads, factor)| {
        let mut features = Features::default();
        features.0[..2].copy_from_slice(&[Some(ipc.into()), Some(loads.into())]);
        Example { features, factor }
    }));
    Program {
        command: "a\x1b".into(),
        examples: [examples.clone(), examples],
    }
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    let is_near = (actual - expected).abs() < 0.005;
    assert!(is_near, "{actual} is not {expected}");
}

#[test]
fn a_sum_of_steps_is_recovered_with_one_step_for_each() {
    let corners = [
        (1.0, 100.0, 1.5),
        (3.0, 100.0, 2.5),
        (1.0, 300.0, 1.1),
        (3.0, 300.0, 2.1),
    ];
    let mut programs = [2, 5, 900].map(|times| program(corners.repeat(times).into_iter().skip(1)));
    // A feature that only one program has is not used.
    for example in &mut programs[0].examples[0] {
        example.features.0[2] = Some(example.factor.into());
    }
    let trained = validation::train(&programs).unwrap();
    let Regression { base, steps } = &trained.model.big;
    assert_near((*base).into(), 1.5);
    assert_eq!((steps.len(), trained.parts[0].features.len()), (2, 2));
    let expected = [("ipc", 2, 1.0), ("loads", 200, -0.4)];
    for (step, (name, threshold, rise)) in steps.iter().zip(expected) {
        assert_eq!(step.feature.name(), name);
        assert_eq!(step.threshold, Fixed::whole(threshold));
        assert_near(step.rise.into(), rise);
    }
    assert_near(trained.parts[1].overall.mean_absolute_error, 0.0);
    assert_near(trained.parts[1].overall.correlation.unwrap(), 1.0);
}

#[test]
fn a_program_is_scored_by_a_model_that_never_saw_it() {
    // Each is taken for its nearest neighbour, whatever their lengths.
    let programs =
        [(1.0, 5), (2.0, 50), (4.0, 500)].map(|(ipc, len)| program(vec![(ipc, 0.0, ipc); len]));
    let trained = validation::train(&programs).unwrap();
    let part = &trained.parts[0];
    let expected = [(1.0, 2.0), (1.0, 0.5), (2.0, 2.5)];
    for (score, (error, constant)) in part.programs.iter().zip(expected) {
        assert_near(score.mean_absolute_error, error);
        assert_near(score.constant_error, constant);
        assert_eq!(score.correlation, None);
    }
    assert_near(part.overall.mean_absolute_error, 4.0 / 3.0);

    let report = Report::new("modelled", Path::new("m"), Vec::new(), &trained.parts);
    let text = report.text();
    assert!(text.contains(r"a\u{1b}") && text.contains("not that the model is accurate"));
    let json = serde_json::to_value(report).unwrap();
    assert_eq!(json["small"]["programs"][2]["windows"], 500);
}

#[test]
fn a_smooth_curve_fills_the_model_but_still_fits_in_one_write() {
    let curve = |offset: u32| {
        let inputs = (0..400).map(move |index| f64::from(2 * index + offset) / 200.0);
        program(inputs.map(|ipc| (ipc, 1e5 * ipc, 1.0 + ipc * ipc / 8.0)))
    };
    let trained = validation::train(&[curve(0), curve(1)]).unwrap();
    assert_eq!(trained.model.big.steps.len(), Regression::MAX_STEPS);
    assert!(trained.model.to_string().len() <= TextFile::MOST_BYTES);
    assert!(trained.parts[0].overall.mean_absolute_error < 0.03);
}

#[test]
fn commands_come_from_arguments_and_a_list() {
    let list = tempfile::NamedTempFile::new().unwrap();
    fs::write(&list, "\u{feff}# mine\r\n\r\n b 'x, y' \r\nc").unwrap();
    let with_list = |given: &str| gather(&[given.into()], Some(list.path()));
    assert_eq!(with_list("a").unwrap(), ["a", " b 'x, y' ", "c"]);
    assert!(with_list("c").unwrap_err().to_string().contains("twice"));
    let too_few = gather(&["a".into()], None).unwrap_err();
    assert!(too_few.to_string().contains("2 to 100 programs, not 1"));
}

#[test]
fn a_command_keeps_its_bytes() {
    let list = tempfile::NamedTempFile::new().unwrap();
    let lines = [&b"cat caf\xe9"[..], "cat café\u{a0}".as_bytes()];
    fs::write(&list, lines.join(&b'\n')).unwrap();
    let commands = gather(&[], Some(list.path())).unwrap();
    let bytes = commands.iter().map(|command| command.as_encoded_bytes());
    assert_eq!(Vec::from_iter(bytes), lines);
}

#[test]
fn only_a_model_is_replaced() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (content, is_replaced) in [
        ("notes".into(), false),
        (Model::default().to_string(), true),
    ] {
        fs::write(&file, &content).unwrap();
        assert_eq!(prepare(file.path()).is_ok(), is_replaced);
        assert_eq!(fs::read_to_string(&file).unwrap(), content);
    }
    assert!(prepare(Path::new("/")).is_err());
}
