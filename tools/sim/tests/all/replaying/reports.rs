// SPDX-License-Identifier: GPL-2.0

//! What a replay prints, and its exit statuses.

use super::Tape;
use clap::{Args, Command, FromArgMatches};
use corral_policy::{
    recording::{Entry, Outcome},
    Alarm, ApplicationId, CpuSet, Plan, SchedAttr, ThreadId, ThreadLimits, WayMask,
};
use corral_sim::{replay::Arguments, Catalog};
use serde_json::{json, Value};
use std::{cell::RefCell, fs, thread};

/// One decision of the policy `none`, which is said to have had `outcome`.
fn recording(outcome: Outcome<&str, &Plan>, reason: &str) -> Vec<u8> {
    let mut tape = Tape::new();
    tape.start(1, "none").ask(1, 0, &[]).answer(1, outcome);
    tape.put(1, Entry::Stop { reason }).end()
}

/// The status, the report and the warnings.
fn replay(bytes: &[u8], options: &[&str]) -> (u8, String, String) {
    let file = format!(
        "{}/{:?}.rec",
        env!("CARGO_TARGET_TMPDIR"),
        thread::current().id()
    );
    fs::write(&file, bytes).unwrap();
    let words = [&["replay", &file], options].concat();
    let matches = Arguments::augment_args(Command::new("replay")).get_matches_from(words);
    let arguments = Arguments::from_arg_matches(&matches).unwrap();
    let (mut out, warnings) = (Vec::new(), RefCell::new(String::new()));
    let warn = |message: &str| warnings.borrow_mut().push_str(message);
    let status = arguments.run_into(&mut out, &Catalog::replayable(), warn);
    (status, String::from_utf8(out).unwrap(), warnings.take())
}

#[test]
fn the_status_says_how_it_went_and_the_json_is_whole() {
    let same = recording(Outcome::Planned(&Plan::default()), "");
    let different = recording(Outcome::Failed("no"), "");
    for (bytes, status, has_error) in [
        (&same[..], 0, false),
        (&different, 1, false),
        (&different[..different.len() - 1], 1, true),
        (&same[..20], 2, true),
        (&same[..same.len() - 1], 3, true),
    ] {
        let (found, out, errors) = replay(bytes, &["--json"]);
        let report: Value = serde_json::from_str(&out).unwrap();
        let errors = (report["error"].is_string(), !errors.is_empty());
        assert_eq!((found, errors), (status, (has_error, has_error)));
    }
}

#[test]
fn a_difference_is_shown_with_its_process() {
    let (mut plan, cpus) = (Plan::default(), CpuSet::parse("1-2").unwrap());
    plan.confine(ApplicationId(1), cpus).unwrap();
    let bytes = recording(Outcome::Planned(&plan), "unloaded");
    let expected = [
        "    0.000 s  none: start",
        "    0.000 s  none: decision 1 differs",
        "           - application 1 (pid 412): on CPUs 1-2",
        "    0.000 s  none: stop: unloaded",
        "none, replayed into none: 1 of 1 decisions differ",
    ];
    assert!(replay(&bytes, &[]).1.lines().eq(expected));

    let report: Value = serde_json::from_str(&replay(&bytes, &["--json"]).1).unwrap();
    let grant = json!({
        "kind": "grant", "application": 1, "pid": 412, "cpus": [1, 2], "confined": true,
        "thread_target": null, "wants_efficiency": false, "alarm": null, "answer": null,
        "held": 0, "name": null, "cgroup": null, "yields_to": null, "spin_limit": null,
    });
    assert_eq!(report["steps"][1]["recorded"], json!([grant]));
    assert_eq!(report["steps"][1]["replayed"], json!([]));
}

#[test]
fn priorities_limits_and_times_are_shown_with_escaped_names() {
    let mut plan = Plan::default();
    plan.set_priority(ApplicationId(1), SchedAttr::IDLE)
        .unwrap();
    let attr = SchedAttr {
        slice_ns: Some(500_000),
        util_min: Some(100),
        util_max: Some(200),
        ..SchedAttr::nice(-5)
    };
    plan.set_thread_priority(ThreadId(0), attr).unwrap();
    let limits = ThreadLimits {
        ways: Some(WayMask(0xf0)),
        max_ways: Some(2),
        cap_mbps: Some(300),
        group: Some(4),
    };
    plan.limit_thread(ThreadId(0), limits).unwrap();
    let (threads, usage_ns) = (1, 2_000_000);
    plan.set_default_alarm(Alarm { threads, usage_ns });
    plan.decide_at(7_000_000);
    let mut tape = Tape::new();
    tape.start(1, "none").ask_about(1, 0, &[], b"db\x1b\xff\\");
    let bytes = tape.answer(1, Outcome::Planned(&plan)).end();

    let expected = [
        r"- application 1 (db\u{1b}\xff\\, pid 412): class idle",
        "- thread 0 (pid 412): nice -5, slice 0.5 ms, utilisation at least 100, utilisation at most 200",
        "- thread 0 (pid 412): mask f0, at most 2 ways, at most 300 MB/s, limit group 4",
        "- any other application: alarm above 1 runnable for 2 ms",
        "- decide again in 7 ms",
    ];
    let text = replay(&bytes, &[]).1;
    assert_eq!(Vec::from_iter(text.lines().map(str::trim))[2..7], expected);

    let report: Value = serde_json::from_str(&replay(&bytes, &["--json"]).1).unwrap();
    let expected = json!([
        {
            "kind": "priority", "application": 1, "pid": 412, "name": r"db\u{1b}\xff\\",
            "cgroup": r"/db\u{1b}\xff\\", "class": "idle", "nice": null, "slice_ns": null,
            "util_min": null, "util_max": null,
        },
        {
            "kind": "thread_priority", "thread": 0, "pid": 412, "class": null, "nice": -5,
            "slice_ns": 500_000, "util_min": 100, "util_max": 200,
        },
        {
            "kind": "thread_limits", "thread": 0, "pid": 412, "mask": "f0", "max_ways": 2,
            "cap_mbps": 300, "group": 4,
        },
        {"kind": "default_alarm", "alarm": {"threads": 1, "usage_ns": 2_000_000}},
        {"kind": "decide_at", "at_ns": 7_000_000},
    ]);
    assert_eq!(report["steps"][1]["recorded"], expected);
    assert_eq!(report["plugins"][0]["with_effect"], 1);
}

#[test]
fn no_control_character_reaches_the_terminal() {
    let text = "\x1b[2J\u{9b}\r\x7f";
    let bytes = recording(Outcome::Failed(text), text);
    for option in ["--plans", "--json"] {
        let (_, out, _) = replay(&bytes, &[option]);
        assert_eq!(out.matches("[2J").count(), 2);
        assert!(!out.contains(|it: char| it.is_control() && it != '\n'));
    }
}

#[test]
fn a_view_that_was_never_answered_is_replayed_only_on_request() {
    let (mut tape, reason) = (Tape::new(), "ejected");
    tape.start(1, "none").ask(1, 0, &[]);
    let bytes = tape.put(1, Entry::Stop { reason }).end();
    assert_eq!(replay(&bytes, &[]).0, 2);
    let (status, out, _) = replay(&bytes, &["--unanswered"]);
    assert!(status == 1 && out.contains("- error: it never answered"));
}
