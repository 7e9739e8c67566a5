// SPDX-License-Identifier: GPL-2.0

//! Replays of recordings that are made here, of a policy whose plans show all that it was told.

mod damage;
mod format;
mod reports;

use corral_policy::{
    recording::{frame::HEADER, Entry, Outcome},
    ApplicationId, Name, ThreadId,
};
use corral_sim::{
    prelude::*,
    replay::{Options, Player, Reader, Step, Tally},
    Catalog,
};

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

    fn decide(&mut self, _: &View, it: &Settings, plan: &mut Plan, _: &mut Budget) -> Result {
        self.0 += it.step;
        plan.set_thread_target(ApplicationId(1), self.0)
    }
}

struct Tape(Vec<u8>);

impl Tape {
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
        let view = &mut View::default();
        view.applications.push(Application::default()).unwrap();
        let pid = 412;
        let threads = List::collect([Thread {
            pid,
            ..Thread::default()
        }]);
        view.applications[0].threads = threads.unwrap();
        if !name.is_empty() {
            view.applications[0].name = Name::new(name).unwrap();
            view.applications[0].cgroup = Name::new([b"/", name].concat()).unwrap();
        }
        (view.cpus, view.applications[0].id) = (CpuSet::ALL, application);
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

#[derive(Debug)]
struct Replayed {
    tallies: Vec<Tally>,
    notes: Vec<String>,
    flaw: Option<String>,
}

impl Replayed {
    /// For each plugin, its decisions and how many of them differ.
    fn counts(&self) -> Vec<(u64, u64)> {
        Vec::from_iter(self.tallies.iter().map(|it| (it.decisions, it.different)))
    }
}

fn replay(bytes: &[u8], policy: Option<&str>, set: &[&str]) -> anyhow::Result<Replayed> {
    let options = Options {
        policy: policy.map(String::from),
        set: set.iter().map(|it| it.to_string()).collect(),
        ..Options::default()
    };
    let (catalog, mut notes) = (Catalog::replayable().with::<Adder>("adder"), Vec::new());
    let mut observer = |_: &str, _, step: Step<'_>| {
        if let Step::Note(note) = step {
            notes.push(note.to_string());
        }
    };
    let mut player = Player::new(&catalog, &options, &mut observer)?;
    let flaw = player.play(&mut Reader::new(bytes)?)?;
    let tallies = player.into_tallies().into_values().collect();
    Ok(Replayed {
        tallies,
        notes,
        flaw,
    })
}

#[test]
fn a_policy_gets_all_that_the_plugin_got_and_overrides_win() {
    let (mut tape, name, text) = (Tape::new(), "text", Some("abc"));
    tape.start(1, "adder").set(1, "step", "2").decide(1, 2);
    tape.ask(1, 3, &[EventKind::Exec; 2]).target(1, 324);
    tape.put(1, Entry::File { name, text }).decide(1, 329);
    tape.set(1, "step", "5").decide(1, 334).ask(1, 9, &[]);
    let error = "the plan has a thread target out of range";
    let bytes = tape.answer(1, Outcome::Failed(error)).end();

    let same = replay(&bytes, None, &[]).unwrap();
    assert_eq!((same.counts(), same.flaw), (vec![(5, 0)], None));
    assert_eq!(
        replay(&bytes, None, &["step=2"]).unwrap().counts(),
        [(5, 1)]
    );
    // The text is there from the start, and the recorded one is not added.
    let with_text = replay(&bytes, None, &["text=xyz"]).unwrap();
    assert_eq!(with_text.counts(), [(5, 2)]);
    assert_eq!(
        replay(&bytes, Some("none"), &[]).unwrap().counts(),
        [(5, 5)]
    );
}

#[test]
fn runs_are_kept_apart_and_each_starts_afresh() {
    let (mut tape, plugin, reason) = (Tape::new(), "adder", "");
    tape.start(1, plugin).start(2, plugin).ask(1, 0, &[]);
    tape.decide(2, 1).decide(2, 2).target(1, 1);
    tape.ask(1, 0, &[]).answer(1, Outcome::OutOfMemory);
    tape.put(1, Entry::Gap { plugin, reason });
    // A thread that stalled answers after it was stopped.
    tape.ask(2, 0, &[]).put(2, Entry::Stop { reason });
    tape.target(2, 99).start(3, plugin).decide(3, 1);

    let replayed = replay(&tape.end(), None, &[]).unwrap();
    assert_eq!(replayed.counts(), [(4, 0)]);
    assert_eq!(replayed.tallies[0].gaps, 1);
    assert!(replayed.notes[0].contains("never answered"));
}

#[test]
fn another_policy_gets_only_what_it_asks_for_and_hears_what_is_missing() {
    let mut tape = Tape::new();
    tape.start(1, "other").set(1, "step", "50");
    tape.ask(1, 0, &[EventKind::Exit, EventKind::Exec]);
    let bytes = tape.target(1, 11).end();
    assert_eq!(
        replay(&bytes, Some("adder"), &[]).unwrap().counts(),
        [(1, 0)]
    );
    let note = |policy| replay(&bytes, Some(policy), &[]).unwrap().notes.remove(0);
    assert!(note("elastic").contains("activity vectors that were not recorded"));
    assert!(note("lfoc").contains("counts that were not recorded"));
}

#[test]
fn mistakes_are_named() {
    let bytes = Tape::new().start(1, "adder").decide(1, 1).end();
    for (policy, setting, message) in [
        (Some("add"), "step=1", "there is no policy \"add\""),
        (None, "step", "is not PARAMETER=VALUE"),
        (None, "step=0", "step is a number from 1 to 100"),
        (None, "leap=1", "no policy took the setting"),
        (None, "period_ms=1", "period_ms cannot be set"),
        (Some("adder"), "leap=1", "but these: step"),
    ] {
        let error = replay(&bytes, policy, &[setting]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
