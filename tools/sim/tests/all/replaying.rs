// SPDX-License-Identifier: GPL-2.0

//! Replays of recordings that are made here, of a policy whose plans show all that it was told.

mod damage;
mod format;
mod reports;

use crate::file_with;
use clap::{Args, Command, FromArgMatches};
use corral_policy::{
    recording::{frame::HEADER, Entry, Outcome},
    ApplicationId, Name, ThreadId,
};
use corral_sim::{prelude::*, replay::Arguments, Catalog};
use serde_json::Value;
use std::cell::RefCell;

/// From a guest with the testbed: hsp with a model beside lfoc, a gap in each, and then elastic
/// beside a plugin that hears of every event.
const VERSION_1: &[u8] = include_bytes!("../recordings/version-1.rec");

parameters! {
    struct Settings {
        step: u32 = 1, number(1, 100);
    }
}

/// Its thread target is the sum of its steps, its texts' lengths, and 10 for each event and 100
/// for each one that was dropped.
#[derive(Default)]
struct Adder(u32);

impl Policy for Adder {
    type Parameters = Settings;

    const SUBSCRIPTIONS: Subscriptions = Subscriptions::EXEC;
    const FILES: &'static [TextFile] = &[TextFile {
        name: "text",
        check: |_| Ok(()),
    }];

    fn on_file(&mut self, _: &str, text: Option<&str>) -> Result {
        self.0 += text.map_or(0, str::len) as u32;
        Ok(())
    }

    fn on_event(&mut self, _: &Event) -> Result {
        self.0 += 10;
        Ok(())
    }

    fn on_events_dropped(&mut self, count: u64) {
        self.0 += 100 * count as u32;
    }

    fn decide(&mut self, _: &View, set: &Settings, plan: &mut Plan, _: &mut Budget) -> Result {
        self.0 += set.step;
        plan.set_thread_target(ApplicationId(1), self.0)
    }
}

struct Writer(Vec<u8>);

impl Writer {
    fn new() -> Self {
        Self(HEADER.into())
    }

    fn put(&mut self, run: u64, entry: Entry<'_>) -> &mut Self {
        self.0.extend(entry.to_frame(run).unwrap());
        self
    }

    fn start(&mut self, run: u64, plugin: &str) -> &mut Self {
        let start = Entry::Start {
            plugin,
            subscriptions: Subscriptions::EVENTS,
            counting: Counting::NONE,
            missed: 0,
            view: &View::default(),
        };
        self.put(run, start)
    }

    fn set(&mut self, run: u64, name: &str, value: &str) -> &mut Self {
        self.put(run, Entry::Setting { name, value })
    }

    fn ask(&mut self, run: u64, dropped: u64, kinds: &[EventKind]) -> &mut Self {
        self.ask_about(run, dropped, kinds, b"")
    }

    /// A question whose one application is the cgroup `/NAME`, or has no name.
    fn ask_about(&mut self, run: u64, dropped: u64, kinds: &[EventKind], name: &[u8]) -> &mut Self {
        let (thread, application) = (ThreadId(1), ApplicationId(1));
        let events = &Vec::from_iter(kinds.iter().map(|&kind| Event {
            thread,
            application,
            kind,
            at_ns: 0,
        }));
        let mut app = Application {
            id: application,
            ..Application::default()
        };
        app.threads.push(Thread::default()).unwrap();
        app.threads[0].pid = 412;
        if !name.is_empty() {
            app.name = Name::new(name).unwrap();
            app.cgroup = Name::new([b"/", name].concat()).unwrap();
        }
        let view = &View {
            cpus: CpuSet::ALL,
            applications: List::collect([app]).unwrap(),
            ..View::default()
        };
        let question = Entry::Question {
            dropped,
            events,
            view,
        };
        self.put(run, question)
    }

    fn answer(&mut self, run: u64, outcome: Outcome<&str, &Plan>) -> &mut Self {
        let answer = Entry::Answer {
            duration_ns: 1,
            outcome,
        };
        self.put(run, answer)
    }

    fn target(&mut self, run: u64, threads: u32) -> &mut Self {
        let mut plan = Plan::default();
        plan.set_thread_target(ApplicationId(1), threads).unwrap();
        self.answer(run, Outcome::Planned(&plan))
    }

    fn decide(&mut self, run: u64, threads: u32) -> &mut Self {
        self.ask(run, 0, &[]).target(run, threads)
    }

    fn end(&mut self) -> Vec<u8> {
        self.put(0, Entry::End).0.clone()
    }
}

struct Replayed {
    status: u8,
    report: String,
    warnings: String,
}

impl Replayed {
    fn json(&self) -> Value {
        serde_json::from_str(&self.report).unwrap()
    }
}

fn replay(bytes: &[u8], options: &str) -> Replayed {
    let file = file_with(bytes);
    let words = ["replay", file.path().to_str().unwrap()].into_iter();
    let command = Arguments::augment_args(Command::new("replay"));
    let matches = command.get_matches_from(words.chain(options.split_whitespace()));
    let arguments = Arguments::from_arg_matches(&matches).unwrap();
    let catalog = Catalog::replayable().with::<Adder>("adder");
    let (mut out, warnings) = (Vec::new(), RefCell::new(String::new()));
    let warn = |message: &str| warnings.borrow_mut().push_str(message);
    Replayed {
        status: arguments.run_into(&mut out, &catalog, warn),
        report: String::from_utf8(out).unwrap(),
        warnings: warnings.take(),
    }
}

/// The decisions of the one plugin, and how many of them differ.
fn counts(bytes: &[u8], options: &str) -> [Value; 2] {
    let plugins = replay(bytes, &format!("--json {options}")).json()["plugins"].take();
    assert!(plugins[1].is_null());
    ["decisions", "different"].map(|key| plugins[0][key].clone())
}

#[track_caller]
fn assert_refused(bytes: &[u8], options: &str, message: &str) {
    let replayed = replay(bytes, options);
    assert_eq!(replayed.status, 2, "{}", replayed.warnings);
    assert!(replayed.warnings.contains(message), "{}", replayed.warnings);
}

#[test]
fn a_policy_gets_all_that_the_plugin_got_and_overrides_win() {
    let (mut writer, name, text) = (Writer::new(), "text", Some("abc"));
    writer.start(1, "adder").set(1, "step", "2").decide(1, 2);
    writer.ask(1, 3, &[EventKind::Exec; 2]).target(1, 324);
    writer.put(1, Entry::File { name, text }).decide(1, 329);
    writer.set(1, "step", "5").decide(1, 334).ask(1, 9, &[]);
    let error = "the plan has a thread target out of range";
    let bytes = writer.answer(1, Outcome::Failed(error)).end();

    assert_eq!(replay(&bytes, "").status, 0);
    assert_eq!(counts(&bytes, ""), [5, 0]);
    assert_eq!(counts(&bytes, "--set step=2"), [5, 1]);
    // The text is there from the start, and the recorded one is not added.
    assert_eq!(counts(&bytes, "--set text=xyz"), [5, 2]);
    assert_eq!(counts(&bytes, "--policy none"), [5, 5]);
}

#[test]
fn runs_are_kept_apart_and_each_starts_afresh() {
    let (mut writer, plugin, reason) = (Writer::new(), "adder", "");
    writer.start(1, plugin).start(2, plugin).ask(1, 0, &[]);
    writer.decide(2, 1).decide(2, 2).target(1, 1);
    writer.ask(1, 0, &[]).answer(1, Outcome::OutOfMemory);
    writer.put(1, Entry::Gap { plugin, reason });
    // A thread that stalled answers after it was stopped.
    writer.ask(2, 0, &[]).put(2, Entry::Stop { reason });
    writer.target(2, 99).start(3, plugin).decide(3, 1);

    let report = replay(&writer.end(), "").report;
    assert!(report.ends_with(": 4 of 4 decisions are as recorded; the recording has a gap\n"));
    assert!(report.contains("note: it never answered"));
}

#[test]
fn another_policy_gets_only_what_it_asks_for_and_hears_what_is_missing() {
    let mut writer = Writer::new();
    writer.start(1, "other").set(1, "step", "50");
    writer.ask(1, 0, &[EventKind::Exit, EventKind::Exec]);
    let bytes = writer.target(1, 11).end();
    assert_eq!(counts(&bytes, "--policy adder"), [1, 0]);
    let report = |options| replay(&bytes, options).report;
    assert!(report("--policy elastic").contains("activity vectors that were not recorded"));
    assert!(report("--policy lfoc").contains("counts that were not recorded"));
}

#[test]
fn mistakes_are_named() {
    let bytes = Writer::new().start(1, "adder").decide(1, 1).end();
    for (options, message) in [
        ("--policy add", "there is no policy \"add\""),
        ("--set step", "is not PARAMETER=VALUE"),
        ("--set step=0", "step is a number from 1 to 100"),
        ("--set leap=1", "no policy took the setting"),
        ("--set period_ms=1", "period_ms cannot be set"),
        ("--policy adder --set leap=1", "but these: step"),
    ] {
        assert_refused(&bytes, options, message);
    }
}
