// SPDX-License-Identifier: GPL-2.0

use super::*;
use crate::snapshot::{
    samples::{self, allotment, cpus, machine, HOSTILE},
    Role,
};
use serde_json::{json, Value};
use std::num::NonZeroU32;

fn application(name: &[u8]) -> Application {
    Application {
        threads: 9,
        runnable: Some(3),
        has_runtime: true,
        malleable: true,
        role: Role::Borrower,
        confined: true,
        cpus: cpus("1-3"),
        thread_target: NonZeroU32::new(3),
        ..samples::application(12, name)
    }
}

fn rigid_cgroup() -> Application {
    Application {
        origin: "cgroup".into(),
        pid: None,
        malleable: false,
        role: Role::Lender,
        confined: false,
        cpus: cpus("0"),
        thread_target: None,
        ..application(b"/db.service")
    }
}

fn status(applications: Vec<Application>) -> Snapshot {
    let mut status = Snapshot {
        plugins: vec!["elastic".into()],
        last_exit: "elastic stalled".into(),
        applications,
        ..machine(1, 4)
    };
    (status.groups[0].socket, status.groups[0].cache) = (Some(1), None);
    status
}

fn json_of(status: &Snapshot) -> Value {
    serde_json::from_str(&ascii_json(status)).unwrap()
}

#[test]
fn text_shows_what_each_was_given() {
    let expected = "\
plugin: elastic
state:  running
scope:  attached
cpus:   0-3

GROUP  CPUS  CORES  NODE  SOCKET  CACHE
0      0-3   big    0     1       -

PID  NAME         THREADS  RUNNABLE  TARGET  CPUS                 KIND
412  solver       9        3         3       1-3                  malleable
-    /db.service  9        3         -       any; CPU 0 reserved  rigid: no loop that can adapt";
    let status = status(vec![application(b"solver"), rigid_cgroup()]);
    assert_eq!(render(&status), expected);
}

#[test]
fn text_shows_what_each_has_borrowed_or_taken_back() {
    let (mut solver, mut database) = (application(b"solver"), rigid_cgroup());
    (solver.cpu_ms, solver.wait_ms, solver.borrowed_ms) = (61_500, 2_300, 61_400);
    (database.cpu_ms, database.wait_ms, database.taken_back_ms) = (4_200, 20, 3_900);
    let expected = "

PID  NAME         ROLE      CPU TIME  WAITED  BORROWED  TAKEN BACK
412  solver       borrower  61.5 s    2.3 s   61.4 s    -
-    /db.service  lender    4.2 s     0.0 s   -         3.9 s";
    assert!(render(&status(vec![solver, database])).ends_with(expected));
}

#[test]
fn text_explains_an_empty_list_and_a_failure() {
    let mut status = status(Vec::new());
    assert!(render(&status).contains("Nothing is attached"));
    status.managed = 4;
    status.state = "failed".into();
    assert!(render(&status).contains("Nothing of yours is attached"));
    assert!(render(&status).contains("failed (elastic stalled)"));
}

#[test]
fn text_lists_the_rules_even_if_they_match_nothing() {
    let mut status = status(Vec::new());
    let rule = |subject: &str, absent| Rule {
        kind: "attach".into(),
        subject: subject.into(),
        absent,
    };
    status.rules = Some(vec![rule("/empty", false), rule("/typo", true)]);
    let expected = "
RULE    SUBJECT
attach  /empty
attach  /typo    (no such cgroup)

No process is managed. The rules match none that is not excluded.";
    assert!(render(&status).ends_with(expected));
    status.rules = None;
    assert!(render(&status).ends_with("Only root sees the rules."));
}

#[test]
fn text_says_when_elastic_has_nobody_to_lend_to() {
    let mut status = status(vec![rigid_cgroup()]);
    assert!(render(&status).contains("elastic changes nothing now"));
    status.managed = 100;
    assert!(!render(&status).contains("changes nothing"));
}

#[test]
fn a_count_that_is_not_kept_is_not_zero() {
    let mut status = status(vec![application(b"solver")]);
    status.applications[0].runnable = None;
    assert!(render(&status).contains("solver  9        -  "));
    assert_eq!(json_of(&status)["applications"][0]["runnable"], Value::Null);
}

#[test]
fn names_cannot_control_the_terminal() {
    let name = ["é\x1b[2J\n\u{9b}\u{202e}\\".as_bytes(), b"\xff"].concat();
    let text = render(&status(vec![application(&name)]));
    assert!(text.contains(r"é\u{1b}[2J\n\u{9b}\u{202e}\\\xff"), "{text}");
}

#[test]
fn the_peak_is_shown_with_its_source() {
    let mut status = status(Vec::new());
    status.peak_mbps_source = "unknown: too busy".into();
    assert!(render(&status).contains("\npeak:   unknown: too busy\n"));
    (status.peak_mbps, status.peak_mbps_source) = (Some(2000), "measured".into());
    assert!(render(&status).contains("\npeak:   2000 MB/s for each socket (measured)\n"));
}

#[test]
fn json_keeps_its_shape() {
    let application = json!({
        "id": 12, "name": "/db.service", "origin": "cgroup", "pid": null, "threads": 9,
        "runnable": 3, "malleable": false, "has_runtime": true, "confined": false, "cpus": [0],
        "thread_target": null, "allotment": null, "allotments": [], "class": null,
        "speedup_factor": null, "efficiency": null,
        "moves": 0, "last_move": null, "thread_cpus": [],
        "running_cpus": [], "occupancy_bytes": null, "bandwidth_mbps": null,
        "role": "lender", "yields": false,
        "cpu_ms": 0, "wait_ms": 0, "borrowed_ms": 0, "taken_back_ms": 0,
    });
    let expected = json!({
        "version": 1, "plugins": ["elastic"], "state": "running", "scope": "attached",
        "cpus": [0, 1, 2, 3], "big_cpus": [0, 1, 2, 3], "slow_cpus": [], "managed": 0,
        "peak_mbps": null, "peak_mbps_source": "",
        "last_exit": "elastic stalled", "features": {}, "events": {}, "statistics": {}, "rules": [],
        "groups": [{
            "id": 0, "cpus": [0, 1, 2, 3], "core_type": "big",
            "node": 0, "socket": 1, "cache": null,
        }],
        "caches": [{"id": 0, "cpus": [0, 1, 2, 3], "ways": 11, "way_bytes": 2097152}],
        "applications": [application],
    });
    assert_eq!(json_of(&status(vec![rigid_cgroup()])), expected);
}

#[test]
fn json_keeps_a_name_whole_and_harmless() {
    for name in [HOSTILE, "\x7f", "🐎"] {
        let status = status(vec![application(name.as_bytes())]);
        let json = ascii_json(&status);
        assert!(json.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        assert_eq!(json_of(&status)["applications"][0]["name"], name);
    }
}

#[test]
fn allotments_are_shown_where_there_are_any() {
    let mut limited = application(b"solver");
    limited.allotments = vec![allotment(16, 0x1c, 2000), allotment(17, 0x3, 0)];
    let status = status(vec![limited, rigid_cgroup()]);
    let expected = "

PID  NAME    CACHE  WAYS  MASK  CAP MB/S
412  solver  16     3     1c    2000
412  solver  17     2     3     -";
    assert!(render(&status).ends_with(expected));
    let expected = json!({"cache": 16, "mask": "1c", "cap_mbps": 2000});
    let solver = &json_of(&status)["applications"][0];
    assert_eq!(solver["allotments"][0], expected);
}
