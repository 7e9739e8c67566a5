// SPDX-License-Identifier: GPL-2.0

use super::*;
use corral::{Allotment, Origin};
use serde_json::json;
use std::{ffi::OsString, num::NonZeroU32, os::unix::ffi::OsStringExt};

fn application(name: &[u8]) -> Application {
    Application {
        id: 7,
        name: OsString::from_vec(name.into()),
        origin: Origin::Pid,
        pid: NonZeroU32::new(412),
        threads: 9,
        runnable: 3,
        has_runtime: true,
        malleable: true,
        confined: true,
        cpus: "1-3".parse().unwrap(),
        thread_target: NonZeroU32::new(3),
        allotment: None,
    }
}

fn rigid_cgroup() -> Application {
    Application {
        origin: Origin::Cgroup,
        pid: None,
        malleable: false,
        confined: false,
        cpus: "0".parse().unwrap(),
        thread_target: None,
        ..application(b"/db.service")
    }
}

fn status(applications: Vec<Application>) -> Status {
    let cpus = "0-3".parse().unwrap();
    Status {
        plugins: vec!["elastic".into()],
        state: "running".into(),
        last_exit: "elastic stalled".into(),
        scope: "attached".into(),
        cpus,
        managed: 0,
        groups: vec![Group {
            id: 0,
            cpus,
            core_type: "big".into(),
            node: Some(0),
            socket: Some(1),
            cache: None,
        }],
        applications,
    }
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

PID  NAME         THREADS  RUNNABLE  TARGET  CPUS             KIND
412  solver       9        3         3       1-3              malleable
-    /db.service  9        3         -       any, 0 reserved  rigid: no loop that can adapt";
    let status = status(vec![application(b"solver"), rigid_cgroup()]);
    assert_eq!(text::render(&status), expected);
}

#[test]
fn text_explains_an_empty_list_and_a_failure() {
    let mut status = status(Vec::new());
    assert!(text::render(&status).contains("Nothing is attached"));
    status.managed = 4;
    status.state = "failed".into();
    assert!(text::render(&status).contains("Nothing of yours is attached"));
    assert!(text::render(&status).contains("failed (elastic stalled)"));
}

#[test]
fn names_cannot_control_the_terminal() {
    let name = ["é\x1b[2J\n\u{9b}\u{202e}\\".as_bytes(), b"\xff"].concat();
    let text = text::render(&status(vec![application(&name)]));
    assert!(text.contains(r"é\u{1b}[2J\n\u{9b}\u{202e}\\\xff"), "{text}");
}

#[test]
fn json_keeps_its_shape() {
    let expected = json!({
        "version": 1, "plugins": ["elastic"], "state": "running", "scope": "attached",
        "cpus": [0, 1, 2, 3],
        "groups": [{
            "id": 0, "cpus": [0, 1, 2, 3], "core_type": "big",
            "node": 0, "socket": 1, "cache": null,
        }],
        "applications": [{
            "id": 7, "name": "/db.service", "origin": "cgroup", "pid": null, "threads": 9,
            "runnable": 3, "malleable": false, "has_runtime": true, "confined": false, "cpus": [0],
            "thread_target": null, "allotment": null,
        }],
    });
    assert_eq!(json::render(&status(vec![rigid_cgroup()])), expected);
}

#[test]
fn allotments_are_shown_where_there_are_any() {
    let mut limited = application(b"solver");
    limited.allotment = Some(Allotment {
        cache: 16,
        mask: 0x1c,
        cap_mbps: NonZeroU32::new(2000),
    });
    let status = status(vec![limited, rigid_cgroup()]);
    let expected = "

PID  NAME    CACHE  WAYS  MASK  CAP MB/S
412  solver  16     3     1c    2000";
    assert!(text::render(&status).ends_with(expected));
    let expected = json!({"cache": 16, "mask": "1c", "cap_mbps": 2000});
    assert_eq!(
        json::render(&status)["applications"][0]["allotment"],
        expected
    );
}
