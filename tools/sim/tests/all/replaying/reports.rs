// SPDX-License-Identifier: GPL-2.0

//! What a replay prints, and its exit statuses.

use super::{format::full_plan, replay, Writer};
use corral_policy::{
    recording::{Entry, Outcome},
    Alarm, ApplicationId, CpuSet, Plan, SchedAttr, ThreadId, ThreadLimits, WayMask,
};
use serde_json::json;

/// One decision of the policy `none`, which is said to have had `outcome`.
fn recording(outcome: Outcome<&str, &Plan>, reason: &str) -> Vec<u8> {
    let mut writer = Writer::new();
    writer.start(1, "none").ask(1, 0, &[]).answer(1, outcome);
    writer.put(1, Entry::Stop { reason }).end()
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
        let replayed = replay(bytes, "--json");
        assert_eq!(replayed.status, status);
        assert_eq!(replayed.json()["error"].is_string(), has_error);
        assert_eq!(replayed.warnings.is_empty(), !has_error);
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
    assert!(replay(&bytes, "").report.lines().eq(expected));

    let report = replay(&bytes, "--json").json();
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
    let (mut plan, app) = (Plan::default(), ApplicationId(1));
    plan.set_priority(app, SchedAttr::IDLE).unwrap();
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
    let (mut writer, name) = (Writer::new(), b"db\x1b\xff\\");
    writer.start(1, "none").ask_about(1, 0, &[], name);
    let bytes = writer.answer(1, Outcome::Planned(&plan)).end();

    let expected = [
        r"- application 1 (db\u{1b}\xff\\, pid 412): class idle",
        "- thread 0 (pid 412): nice -5, slice 0.5 ms, utilisation at least 100, utilisation at most 200",
        "- thread 0 (pid 412): mask f0, at most 2 ways, at most 300 MB/s, limit group 4",
        "- any other application: alarm above 1 runnable for 2 ms",
        "- decide again in 7 ms",
    ];
    let text = replay(&bytes, "").report;
    assert_eq!(Vec::from_iter(text.lines().map(str::trim))[2..7], expected);

    let report = replay(&bytes, "--json").json();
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
fn the_other_items_of_a_plan_keep_their_json_keys() {
    let bytes = recording(Outcome::Planned(&full_plan().unwrap()), "");
    let items = replay(&bytes, "--json").json()["steps"][1]["recorded"].take();
    for (pointer, expected) in [
        ("/0/answer", json!({"serial": 67, "period_ns": 68})),
        ("/0/alarm", json!({"threads": 42, "usage_ns": 43})),
        ("/0/yields_to", json!("all")),
        ("/1/cpus", json!([6])),
        ("/2/mask", json!("2c")),
        ("/3/instructions", json!(46)),
        ("/4/only_events/0", json!("Cycles")),
        ("/5", json!({"kind": "follow_up"})),
        ("/7/serial", json!(72)),
        ("/13/has_precedence", json!(false)),
    ] {
        assert_eq!(items.pointer(pointer), Some(&expected), "{pointer}");
    }
}

#[test]
fn no_control_character_reaches_the_terminal() {
    let text = "\x1b[2J\u{9b}\r\x7f";
    let bytes = recording(Outcome::Failed(text), text);
    for option in ["--plans", "--json"] {
        let out = replay(&bytes, option).report;
        assert_eq!(out.matches("[2J").count(), 2);
        assert!(!out.contains(|each: char| each.is_control() && each != '\n'));
    }
}

#[test]
fn a_view_that_was_never_answered_is_replayed_only_on_request() {
    let (mut writer, reason) = (Writer::new(), "ejected");
    writer.start(1, "none").ask(1, 0, &[]);
    let bytes = writer.put(1, Entry::Stop { reason }).end();
    assert_eq!(replay(&bytes, "").status, 2);
    let replayed = replay(&bytes, "--unanswered");
    assert!(replayed.status == 1 && replayed.report.contains("- error: it never answered"));
}
