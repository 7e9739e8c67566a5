// SPDX-License-Identifier: GPL-2.0

use super::*;
use systemd::{Description, Manager};

struct Fake;

impl Manager for Fake {
    fn describe(&self, unit: &str) -> Option<Description> {
        let loaded = |id, slice, cgroup| {
            format!("Slice={slice}\nControlGroup={cgroup}\nId={id}\nLoadState=loaded\n")
        };
        Description::parse(&match unit {
            "db.service" => loaded(unit, "system.slice", "/moved/db.service"),
            "sshd.service" => loaded("ssh.service", "system.slice", ""),
            "job.service" => loaded(unit, "batch-low.slice", ""),
            "cpu.service" => loaded(unit, "system.slice", ""),
            "top.service" => loaded(unit, "-.slice", ""),
            "getty@0.service" => loaded(unit, "system-getty.slice", ""),
            "user@0.service" => loaded(unit, "user-0.slice", ""),
            _ => format!("Slice=\nControlGroup=\nId={unit}\nLoadState=not-found\n"),
        })
    }

    fn find_cgroups(&self, name: &str) -> Vec<String> {
        match name {
            "app.scope" => vec!["/user.slice/app.scope".into()],
            "bus.service" => vec!["/a/bus.service".into(), "/b/bus.service".into()],
            _ => Vec::new(),
        }
    }
}

fn cgroup_of(name: &str) -> Result<String> {
    Unit::parse(name)?.cgroup(&Fake)
}

#[test]
fn units_have_the_cgroups_that_systemd_gives_them() {
    for (unit, cgroup) in [
        ("db.service", "/moved/db.service"),
        ("db", "/moved/db.service"),
        ("sshd.service", "/system.slice/ssh.service"),
        ("job.service", "/batch.slice/batch-low.slice/job.service"),
        ("top.service", "/top.service"),
        ("cpu.service", "/system.slice/_cpu.service"),
        ("getty@.service", "/system.slice/system-getty.slice/*"),
        ("user-1000.slice", "/user.slice/user-1000.slice"),
        ("-.slice", "/"),
        ("app.scope", "/user.slice/app.scope"),
    ] {
        assert_eq!(cgroup_of(unit).unwrap(), cgroup);
    }
}

#[test]
fn what_would_be_a_guess_is_refused() {
    for (unit, reason) in [
        ("later", "\"later\" is not a pid"),
        ("shh.service", "systemd knows no shh.service"),
        ("cpuset.service", "such as /system.slice/_cpuset.service"),
        (
            "a-b@c.service",
            "such as /system.slice/system-a\\x2db.slice/a-b@c.service",
        ),
        ("gety@.service", "such as /system.slice/system-gety.slice/*"),
        ("bus.service", "/a/bus.service /b/bus.service"),
        ("user@.service", "no slice to themselves"),
        ("daily.timer", "no processes"),
        ("a--b.slice", "is not a pid"),
        ("\u{1b}.service", "\"\\u{1b}.service\" is not a pid"),
    ] {
        let error = cgroup_of(unit).unwrap_err().to_string();
        assert!(error.contains(reason), "{unit}: {error}");
    }
}

#[test]
fn targets_are_spelled_as_the_kernel_lists_them() {
    for (text, resolved) in [
        (" 007 ", "7"),
        ("//a//b c/", "/a/b c"),
        ("/", "/"),
        ("/sys/fs/cgroup", "/"),
        ("/sys/fs/cgroup/a/*/", "/a/*"),
        ("machine.slice/*", "/machine.slice/*"),
        ("-.slice/*", "/*"),
    ] {
        let target = RuleTarget::parse(text).unwrap();
        assert_eq!(target.resolve().unwrap(), resolved);
    }
    let long = "/a".repeat(512);
    let pids = ["", "0", "4294967297"].into_iter();
    for text in pids.chain(["/a/../b", "/a*", "/*/a", "/a\nb", &long]) {
        assert!(RuleTarget::parse(text).is_err(), "{text}");
    }
}

#[test]
fn a_unit_is_found_among_rules_unless_that_is_ambiguous() {
    let paths = ["/a/db.service", "/a/db.service", "/a/x.scope", "/b/x.scope"].map(String::from);
    let known = paths.each_ref();
    let find = |unit| RuleTarget::parse(unit).unwrap().path_among(&known);
    assert_eq!(find("db").unwrap(), "/a/db.service");
    assert_eq!(["b", "db/*", "x.scope"].map(find), [None, None, None]);
}

#[test]
fn only_the_outermost_cgroups_of_a_name_are_found() {
    let root = tempfile::tempdir().unwrap();
    for path in ["b/x/x", "a/x"] {
        std::fs::create_dir_all(root.path().join(path)).unwrap();
    }
    let cgroups = systemd::cgroups_below(root.path().to_str().unwrap());
    assert_eq!(cgroups["x"], ["/a/x", "/b/x"]);
}
