// SPDX-License-Identifier: GPL-2.0

//! Made-up snapshots for the tests.

use super::*;

/// A name that tries to clear the screen, start a line, turn the text around and end a label.
pub(crate) const HOSTILE: &str = "é\x1b[2J\n\u{9b}\u{202e}\\\"}漢字";

pub(crate) fn cpus(list: &str) -> CpuSet {
    list.parse().unwrap()
}

pub(crate) fn allotment(cache: u32, mask: u32, cap_mbps: u32) -> Allotment {
    Allotment {
        cache,
        mask,
        cap_mbps: NonZeroU32::new(cap_mbps),
    }
}

/// One sleeping thread, which has been given nothing.
pub(crate) fn application(id: u64, name: impl AsRef<[u8]>) -> Application {
    Application {
        id,
        name: Name(name.as_ref().into()),
        origin: "pid".into(),
        pid: NonZeroU32::new(400 + id as u32),
        threads: 1,
        ..Application::default()
    }
}

/// An idle machine of equal caches, each of them a group. Their ids are sparse.
pub(crate) fn machine(caches: u32, cpus_each: u32) -> Snapshot {
    let cpus_of = |index| (index * cpus_each..(index + 1) * cpus_each).collect();
    let all = (0..caches * cpus_each).collect();
    let groups = (0..caches).map(|id| Group {
        id,
        cpus: cpus_of(id),
        core_type: "big".into(),
        node: Some(0),
        socket: Some(0),
        cache: Some(2 * id),
    });
    let caches = (0..caches).map(|index| Cache {
        id: 2 * index,
        cpus: cpus_of(index),
        ways: 11,
        way_bytes: Some(2 << 20),
    });
    Snapshot {
        version: VERSION,
        plugins: vec!["fair".into()],
        state: "running".into(),
        scope: "attached".into(),
        cpus: all,
        big_cpus: all,
        groups: groups.collect(),
        caches: caches.collect(),
        rules: Some(Vec::new()),
        ..Snapshot::default()
    }
}

/// Two big and two small cores, under `hsp` and `lfoc`.
pub(crate) fn desktop() -> Snapshot {
    let solver = Application {
        threads: 4,
        malleable: true,
        role: Role::Borrower,
        has_runtime: true,
        thread_cpus: cpus("0-2"),
        running_cpus: cpus("0-1"),
        thread_target: NonZeroU32::new(2),
        class: Some("sensitive".into()),
        speedup_factor: Some(2.62),
        moves: 7,
        last_move: Some(Move {
            age_ms: 4200,
            from: 3,
            to: 1,
        }),
        occupancy_bytes: Some(17 << 20),
        allotments: vec![allotment(0, 0x1ff, 0)],
        ..application(1, "solver")
    };
    let backup = Application {
        origin: "cgroup".into(),
        pid: None,
        thread_cpus: cpus("2"),
        running_cpus: cpus("2"),
        class: Some("streaming".into()),
        bandwidth_mbps: Some(1900),
        allotments: vec![allotment(0, 0x600, 2000)],
        ..application(2, "/system.slice/backup.service")
    };
    let features = BTreeMap::from([
        ("counters".into(), "modelled".into()),
        ("thread_director".into(), "unavailable: no".into()),
    ]);
    let of_hsp = [("decisions".into(), 90), ("moves".into(), 7)].into();
    let mut snapshot = Snapshot {
        plugins: vec!["hsp".into(), "lfoc".into()],
        big_cpus: cpus("0-1"),
        managed: 6,
        features,
        events: [("dropped_caps".into(), 3), ("suspends".into(), 0)].into(),
        statistics: [("hsp".into(), of_hsp)].into(),
        applications: vec![solver, backup, application(3, "sleep")],
        ..machine(1, 4)
    };
    snapshot.groups[0].core_type = "mixed".into();
    snapshot
}

/// 256 CPUs on 16 caches, with 48 busy applications and 3,000 that sleep.
pub(crate) fn server() -> Snapshot {
    let busy = (0..48).map(|index: u32| {
        let (cache, first) = (index / 3, index / 3 * 16 + index % 3 * 5);
        let limit = allotment(2 * cache, [0x3f, 0x1c0, 0x600][index as usize % 3], 0);
        Application {
            threads: 5,
            confined: true,
            cpus: (first..first + 5).collect(),
            running_cpus: (first..first + 5).collect(),
            class: Some(["sensitive", "light", "streaming"][index as usize % 3].into()),
            allotment: Some(limit),
            allotments: vec![limit],
            ..application(index.into(), format!("job-{index}"))
        }
    });
    let asleep = (48..3048).map(|id| application(id, "sleep"));
    Snapshot {
        managed: 3240,
        applications: busy.chain(asleep).collect(),
        ..machine(16, 16)
    }
}

pub(crate) fn manual() -> String {
    std::fs::read_to_string("../../../Documentation/guide/monitoring.rst").unwrap()
}
