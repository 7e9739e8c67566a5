// SPDX-License-Identifier: GPL-2.0

//! The files at the top of the tree.

use super::{add_private, add_setting, add_value, input};
use crate::{
    framework::Framework,
    refusal::Outcome,
    tracker::RuleKind,
    world::{Machine, Scope, Settings},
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
const SCOPE: Kind = Kind::choice(&["attached", "all"]);
const GROUP_BY: Kind = Kind::choice(&GroupBy::NAMES);
const WATCHDOG_MS: Kind = Kind::number(500, 60_000);

pub(super) fn add_files(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    add_plugin_files(root, framework)?;
    add_rule_files(root, framework)?;
    add_machine_files(root, framework)?;
    add_user_limits(root, framework)?;
    let reader = framework.clone();
    add_private(root, "last_error", move |out| {
        match &*reader.last_error.lock() {
            Some(refusal) => Ok(writeln!(out, "{refusal}")?),
            None => Ok(writeln!(out)?),
        }
    })
}

fn add_plugin_files(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    fn control(framework: &Framework) -> kernel::sync::MutexGuard<'_, crate::control::Control> {
        let mut control = framework.control.lock();
        control.reap();
        control
    }

    let show = |framework: &Framework, out: &mut dyn Write| {
        let control = control(framework);
        let mut names = control.active().map(|plugin| plugin.name);
        out.write_str(names.next().unwrap_or("none"))?;
        names.try_for_each(|name| write!(out, " {name}"))?;
        Ok(writeln!(out)?)
    };
    add_setting(
        root,
        framework,
        ("plugin", ReadWrite),
        show,
        |framework, names| framework.control.lock().switch(framework, names),
    )?;
    let show = |framework: &Framework, out: &mut dyn Write| {
        show_value(
            out,
            WATCHDOG_MS,
            framework.watchdog.patience_ms.load(Relaxed),
        )
    };
    let file = ("watchdog_ms", ReadWrite);
    add_setting(root, framework, file, show, |framework, text| {
        let ms = input::value(text, WATCHDOG_MS)?;
        framework.watchdog.patience_ms.store(ms, Relaxed);
        Ok(())
    })?;
    add_value(root, framework, "state", |framework, out| {
        Ok(writeln!(out, "{}", control(framework).state())?)
    })?;
    add_value(root, framework, "last_exit", |framework, out| {
        let control = control(framework);
        let text = control.last_exit.as_ref().and_then(|it| it.to_str().ok());
        Ok(writeln!(out, "{:.1000}", text.unwrap_or(""))?)
    })
}

fn add_rule_files(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    let unreadable = |_: &Framework, _: &mut dyn Write| Err(EPERM);
    for kind in RuleKind::ALL {
        let file = (kind.name(), Access::Write);
        add_setting(root, framework, file, unreadable, move |framework, text| {
            let subject = input::subject(text)?;
            framework.manage(|world| world.add_rule(kind, subject))
        })?;
    }
    add_setting(
        root,
        framework,
        ("detach", Access::Write),
        unreadable,
        |framework, text| {
            if let Some((kind, path)) = input::path_rule(text)? {
                return framework.manage(|world| world.remove_path_rule(kind, &path));
            }
            let subject = input::subject(text)?;
            framework.manage(|world| world.remove_rules(subject))
        },
    )?;
    let reader = framework.clone();
    root.add_read_only("managed", move |out| {
        let caller = reader.users.caller()?;
        let threads = caller.serve(|| {
            let mut world = reader.world.lock();
            if caller.is_privileged() {
                world.catch_up_for_reader();
            }
            Ok(world.managed_threads())
        })?;
        Ok(writeln!(out, "{threads}")?)
    })?;

    let show = |framework: &Framework, out: &mut dyn Write| {
        show_value(out, SCOPE, framework.world.lock().rules.scope as u64)
    };
    add_setting(
        root,
        framework,
        ("scope", ReadWrite),
        show,
        |framework, text| {
            let scope = choose(&SCOPES, text, SCOPE)?;
            framework.manage(|world| {
                world.set_scope(scope);
                Ok(())
            })
        },
    )?;

    let show = |framework: &Framework, out: &mut dyn Write| {
        show_value(
            out,
            Kind::flag(),
            framework.self_attach.load(Relaxed).into(),
        )
    };
    add_setting(
        root,
        framework,
        ("self_attach", ReadWrite),
        show,
        |framework, text| {
            let allowed = input::value(text, Kind::flag())? != 0;
            framework.self_attach.store(allowed, Relaxed);
            Ok(())
        },
    )
}

fn add_user_limits(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    let show = |framework: &Framework, out: &mut dyn Write| {
        show_value(out, Kind::flag(), framework.world.lock().user_limits.into())
    };
    let file = ("user_limits", ReadWrite);
    add_setting(root, framework, file, show, |framework, text| {
        let allowed = input::value(text, Kind::flag())? != 0;
        framework.world.lock().user_limits = allowed;
        framework.tracker.subscribers.notify_reconfigured();
        Ok(())
    })
}

fn add_machine_files(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    type Current = fn(&Machine) -> &CpuSet;
    type Chosen = fn(&mut Settings) -> &mut Option<CpuSet>;
    type Parse = fn(&str) -> Outcome<Option<CpuSet>>;
    let lists: [(&str, Current, Chosen, Parse); 3] = [
        ("cpus", |it| &it.usable, |it| &mut it.cpus, input::cpus),
        ("big_cpus", |it| &it.big, |it| &mut it.big_cpus, input::cpus),
        (
            "slow_cpus",
            |it| &it.slow,
            |it| &mut it.slow_cpus,
            input::cpus_or_none,
        ),
    ];
    for (name, current, chosen, parse) in lists {
        let show = move |framework: &Framework, out: &mut dyn Write| {
            let mut world = framework.world.lock();
            world.follow_isolation();
            Ok(match current(&world.machine).non_empty() {
                None if name == "slow_cpus" => writeln!(out, "none"),
                cpus => writeln!(out, "{}", cpus.unwrap_or_default()),
            }?)
        };
        add_setting(
            root,
            framework,
            (name, ReadWrite),
            show,
            move |framework, text| {
                let cpus = parse(text)?;
                let mut world = framework.world.lock();
                cpus.iter().try_for_each(|cpus| world.check_cpus(cpus))?;
                world.configure(|settings| *chosen(settings) = cpus)
            },
        )?;

        let file = CString::try_from_fmt(format_args!("{name}_requested"))?;
        add_value(root, framework, file.to_str()?, move |framework, out| {
            Ok(match chosen(&mut framework.world.lock().machine.settings) {
                None => writeln!(out, "auto"),
                Some(cpus) if cpus.is_empty() => writeln!(out, "none"),
                Some(cpus) => writeln!(out, "{cpus}"),
            }?)
        })?;
    }

    let show = |framework: &Framework, out: &mut dyn Write| {
        let group_by = framework.world.lock().machine.settings.group_by;
        show_value(out, GROUP_BY, group_by as u64)
    };
    add_setting(
        root,
        framework,
        ("group_by", ReadWrite),
        show,
        |framework, text| {
            let group_by = choose(&GroupBy::ALL, text, GROUP_BY)?;
            let mut world = framework.world.lock();
            world.configure(|settings| settings.group_by = group_by)
        },
    )
}

fn choose<T: Copy>(choices: &[T], text: &str, kind: Kind) -> Outcome<T> {
    let index = input::value(text, kind)? as usize;
    Ok(*choices.get(index).ok_or(EINVAL)?)
}

pub(super) fn show_value(out: &mut dyn Write, kind: Kind, value: u64) -> Result {
    kind.write(value, out)?;
    Ok(writeln!(out)?)
}
