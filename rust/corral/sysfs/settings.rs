// SPDX-License-Identifier: GPL-2.0

//! The files at the top of the tree.

use super::{add_private, add_setting, add_value, input, served};
use crate::{
    deferred::TOPOLOGY,
    error::MsgResult,
    framework::{Framework, Subject},
    machine::{Settings, Topology},
    membership::{Action, Scope},
};
use core::fmt::Write;
use corral_policy::{parameters::Kind, topology::GroupBy, CpuSet};
use kernel::{
    prelude::*,
    str::CString,
    sync::{atomic::Relaxed, Arc},
};
use kernel_ext::sysfs::{
    Access::{self, ReadWrite},
    Directory,
};

const SCOPES: [Scope; 2] = [Scope::Attached, Scope::All];

/// A setting that is a number, a flag or one of some words.
struct Number {
    name: &'static str,
    kind: Kind,
    get: fn(&Framework) -> u64,
    set: fn(&Framework, u64) -> MsgResult,
}

const NUMBERS: [Number; 6] = [
    Number {
        name: "watchdog_ms",
        kind: Kind::number(500, 60_000),
        get: |framework| framework.host.watchdog.timeout_ms.load(Relaxed),
        set: |framework, ms| {
            framework.host.watchdog.timeout_ms.store(ms, Relaxed);
            Ok(())
        },
    },
    Number {
        name: "record_buffer_kb",
        kind: Kind::number(4, 1 << 20),
        get: |framework| framework.host.recorder.buffer_kb.load(Relaxed),
        set: |framework, kb| {
            framework.host.recorder.buffer_kb.store(kb, Relaxed);
            Ok(())
        },
    },
    Number {
        name: "scope",
        kind: Kind::choice(&["attached", "all"]),
        get: |framework| framework.membership.scope() as u64,
        set: |framework, index| framework.set_scope(*SCOPES.get(index as usize).ok_or(EINVAL)?),
    },
    Number {
        name: "self_attach",
        kind: Kind::flag(),
        get: |framework| framework.self_attach.load(Relaxed).into(),
        set: |framework, flag| {
            framework.self_attach.store(flag != 0, Relaxed);
            Ok(())
        },
    },
    Number {
        name: "user_limits",
        kind: Kind::flag(),
        get: |framework| framework.hardware.rdt.user_limits.load(Relaxed).into(),
        set: |framework, flag| {
            framework.hardware.rdt.user_limits.store(flag != 0, Relaxed);
            framework.tasks.subscribers.notify_reconfigured();
            Ok(())
        },
    },
    Number {
        name: "group_by",
        kind: Kind::choice(&GroupBy::NAMES),
        get: |framework| framework.machine.topology().settings.group_by as u64,
        set: |framework, index| {
            let group_by = *GroupBy::ALL.get(index as usize).ok_or(EINVAL)?;
            Ok(framework.configure(|settings| settings.group_by = group_by)?)
        },
    },
];

pub(super) fn add_files(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    for number in NUMBERS {
        let Number { kind, get, set, .. } = number;
        let show = served(move |framework, out| show_value(out, kind, get(framework)));
        let store =
            move |framework: &Framework, text: &str| set(framework, input::value(text, kind)?);
        add_setting(root, framework, (number.name, ReadWrite), show, store)?;
    }
    add_plugin_files(root, framework)?;
    add_rule_files(root, framework)?;
    add_cpu_lists(root, framework)?;
    let reader = framework.clone();
    add_private(root, "last_error", move |out| {
        match reader.last_error.get() {
            Some(error) => Ok(writeln!(out, "{}", *error)?),
            None => Ok(writeln!(out)?),
        }
    })
}

fn add_plugin_files(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    let show = |framework: &Framework, out: &mut (dyn Write + Send)| {
        framework.host.show_active(out)?;
        Ok(writeln!(out)?)
    };
    let store = |framework: &Framework, names: &str| framework.host.switch(names);
    add_setting(root, framework, ("plugin", ReadWrite), show, store)?;
    add_value(root, framework, "state", |framework, out| {
        Ok(writeln!(out, "{}", framework.host.state())?)
    })?;
    add_value(root, framework, "last_exit", |framework, out| {
        framework.host.show_last_exit(out)?;
        Ok(writeln!(out)?)
    })
}

fn add_rule_files(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    let unreadable = |_: &Framework, _: &mut (dyn Write + Send)| Err(EPERM);
    for action in Action::ALL {
        let add = move |framework: &Framework, text: &str| {
            framework.add_rule(action, input::subject(text)?)
        };
        let file = (action.name(), Access::Write);
        add_setting(root, framework, file, unreadable, add)?;
    }
    let remove = |framework: &Framework, text: &str| match input::path_rule(text)? {
        Some((action, path)) => framework.remove_rule(Some(action), Subject::Path(path)),
        None => framework.remove_rule(None, input::subject(text)?),
    };
    let file = ("detach", Access::Write);
    add_setting(root, framework, file, unreadable, remove)?;
    add_value(root, framework, "managed", |framework, out| {
        framework.catch_up_for(&framework.users.caller()?);
        Ok(writeln!(out, "{}", framework.tasks.managed_threads())?)
    })
}

fn add_cpu_lists(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    type Current = fn(&Framework, &Topology) -> CpuSet;
    type Chosen = fn(&mut Settings) -> &mut Option<CpuSet>;
    type Parse = fn(&str) -> MsgResult<Option<CpuSet>>;
    let lists: [(&str, Current, Chosen, Parse); 3] = [
        (
            "cpus",
            |framework, _| framework.machine.usable(),
            |settings| &mut settings.cpus,
            input::cpus,
        ),
        (
            "big_cpus",
            |_, topology| topology.big,
            |settings| &mut settings.big_cpus,
            input::cpus,
        ),
        (
            "slow_cpus",
            |_, topology| topology.slow,
            |settings| &mut settings.slow_cpus,
            input::cpus_or_none,
        ),
    ];
    for (name, current, chosen, parse) in lists {
        let show = move |framework: &Framework, out: &mut (dyn Write + Send)| {
            if framework.machine.has_isolation_changed() {
                framework.tasks.deferred.housekeeper.request(TOPOLOGY);
                framework.tasks.deferred.housekeeper.flush();
            }
            let cpus = current(framework, &framework.machine.topology());
            Ok(match cpus.non_empty() {
                None if name == "slow_cpus" => writeln!(out, "none"),
                cpus => writeln!(out, "{}", cpus.unwrap_or_default()),
            }?)
        };
        let store = move |framework: &Framework, text: &str| {
            let cpus = parse(text)?;
            if let Some(cpus) = &cpus {
                framework.machine.check_cpus(cpus)?;
            }
            Ok(framework.configure(|settings| *chosen(settings) = cpus)?)
        };
        add_setting(root, framework, (name, ReadWrite), show, store)?;

        let file = CString::try_from_fmt(format_args!("{name}_requested"))?;
        add_value(root, framework, file.to_str()?, move |framework, out| {
            let mut settings = framework.machine.topology().settings;
            Ok(match chosen(&mut settings) {
                None => writeln!(out, "auto"),
                Some(cpus) if cpus.is_empty() => writeln!(out, "none"),
                Some(cpus) => writeln!(out, "{cpus}"),
            }?)
        })?;
    }
    Ok(())
}

pub(super) fn show_value(out: &mut dyn Write, kind: Kind, value: u64) -> Result {
    kind.write(value, out)?;
    Ok(writeln!(out)?)
}
