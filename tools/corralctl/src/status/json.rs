// SPDX-License-Identifier: GPL-2.0

//! The status for programs. Within one `version`, keys are only ever added.

use super::Status;
use crate::sysfs::Group;
use corral::{Application, CpuSet, Origin};
use serde_json::{json, Value};

pub(super) fn render(status: &Status) -> Value {
    json!({
        "version": 1,
        "plugins": status.plugins,
        "state": status.state,
        "scope": status.scope,
        "cpus": cpus(&status.cpus),
        "groups": Value::from_iter(status.groups.iter().map(group)),
        "applications": Value::from_iter(status.applications.iter().map(application)),
    })
}

fn cpus(cpus: &CpuSet) -> Value {
    cpus.iter().collect()
}

fn group(group: &Group) -> Value {
    json!({
        "id": group.id,
        "cpus": cpus(&group.cpus),
        "core_type": group.core_type,
        "node": group.node,
        "socket": group.socket,
        "cache": group.cache,
    })
}

fn application(application: &Application) -> Value {
    json!({
        "id": application.id,
        "name": application.name.to_string_lossy(),
        "origin": match application.origin {
            Origin::Pid => "pid",
            Origin::Cgroup => "cgroup",
            Origin::Scope => "scope",
            Origin::Unknown => "unknown",
        },
        "pid": application.pid,
        "threads": application.threads,
        "runnable": application.runnable,
        "malleable": application.malleable,
        "has_runtime": application.has_runtime,
        "confined": application.confined,
        "cpus": cpus(&application.cpus),
        "thread_target": application.thread_target,
        "allotment": application.allotment.map(|allotment| json!({
            "cache": allotment.cache,
            "mask": format!("{:x}", allotment.mask),
            "cap_mbps": allotment.cap_mbps,
        })),
    })
}
