// SPDX-License-Identifier: GPL-2.0

use super::*;
use serde_json::json;
use std::{collections::BTreeMap, fs};

const RELEASE: &str = "7.3.8+deb13-amd64";
const MOUNTS: &str = "/proc/mounts";

/// A file's path, in which `R` stands for the kernel's release, and its text.
type File<'a> = (&'a str, &'a str);

/// A machine on which all is installed and nothing is loaded, but for `changes`. There, an empty
/// text removes a file.
fn doctor(changes: &[File<'_>]) -> Report {
    let options = installation::OPTIONS.map(|option| format!("CONFIG_{option}=y\n"));
    let mut modules = String::from("updates/corral.ko.xz:\n");
    for plugin in corral_control::builtin::all() {
        modules += &format!("updates/corral_{}.ko.xz: a.ko\n", plugin.name);
    }
    let healthy = [
        ("/proc/sys/kernel/osrelease", RELEASE),
        ("/proc/sys/kernel/panic_on_oops", "0"),
        // procfs cannot parse a mount whose source is empty.
        (MOUNTS, " /cgroup2 fuse rw 0 0\nnone /c cgroup2 rw 0 0"),
        ("/boot/config-R", &options.concat()),
        ("/lib/modules/R/modules.dep", &modules),
        ("/lib/modules/R/build/Makefile", "#"),
        ("/usr/src/linux-source-7.3.tar.xz", "#"),
    ];
    let root = tempfile::tempdir().unwrap();
    let system = System(root.path().into());
    let files = BTreeMap::from_iter(healthy.iter().chain(changes).copied());
    for (path, text) in files.into_iter().filter(|(_, text)| !text.is_empty()) {
        let path = system.path(&path.replace('R', RELEASE));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    Report::new(examine(&system), Hardware::examine(&system), None)
}

fn finding(changes: &[File<'_>], name: &str) -> Finding {
    let report = doctor(changes);
    let check = report.checks.into_iter().find(|check| check.name == name);
    let finding = check.unwrap().finding;
    assert!(finding.status != Status::Failed || !report.ok);
    finding
}

/// Asserts the status of the check `name`, and that its detail or cure has `words`.
#[track_caller]
fn finds(changes: &[File<'_>], name: &str, status: Status, words: &str) {
    let finding = finding(changes, name);
    let said = format!("{} {}", finding.detail, finding.cure.unwrap());
    assert!(finding.status == status && said.contains(words), "{said}");
}

#[test]
fn a_healthy_machine_lacks_only_a_plugin() {
    let report = doctor(&[]);
    let checks = report.checks.iter();
    let not_ok = checks.filter(|check| check.finding.status != Status::Ok);
    assert_eq!(Vec::from_iter(not_ok.map(|check| check.name)), ["state"]);
    assert!(report.ok && report.text().ends_with("sudo corralctl use elastic"));
}

#[test]
fn what_keeps_the_modules_from_being_built_has_its_cure() {
    let unbuilt = ("/lib/modules/R/modules.dep", "");
    let fails = |change, name, words| finds(&[unbuilt, change], name, Status::Failed, words);
    let unknown_series = ("/proc/sys/kernel/osrelease", "7.30.1");
    fails(unknown_series, "kernel", "trixie-backports");
    let no_rust = ("/boot/config-R", "CONFIG_RUST_IS_AVAILABLE=y");
    fails(no_rust, "kernel_options", "CONFIG_RUST,");
    let no_headers = ("/lib/modules/R/build/Makefile", "");
    fails(no_headers, "headers", "linux-headers-7.3.8+");
    finds(&[no_headers], "headers", Status::Note, "install");
    let no_source = ("/usr/src/linux-source-7.3.tar.xz", "");
    fails(no_source, "headers", "linux-source-7.3");
    let other_kernel = ("/lib/modules/7.2.1/modules.dep", "corral.ko:");
    fails(other_kernel, "modules", "only for 7.2.1");
    let log = "make: Entering\ncorral: bindgen is missing\nmake: *** Error 1";
    let failed_build = ("/var/lib/corral-dkms/failed-R.log", log);
    fails(failed_build, "dkms", "failed: corral: bindgen is");
}

#[test]
fn what_keeps_them_from_working_has_its_cure() {
    let warns = |change, name, words| finds(&[change], name, Status::Warning, words);
    warns((MOUNTS, "a /cpu cgroup rw 0 0"), "cgroup_v2", "unified");
    warns((MOUNTS, "a /mnt resctrl rw 0 0"), "resctrl", "umount /mnt");
    let panics = ("/proc/sys/kernel/panic_on_oops", "1");
    warns(panics, "panic_on_oops", "sysctl");
    let invalid = ("/etc/corral.toml", "\nscope = 1");
    warns(invalid, "configuration", "corral.toml:2: ");
    let ejected = [
        ("/sys/kernel/corral/state", "failed"),
        ("/sys/kernel/corral/last_exit", "x: ejected: \u{1b}[2J"),
    ];
    finds(&ejected, "state", Status::Failed, "x: ejected");
    assert!(!doctor(&ejected).text().contains('\u{1b}'));
}

#[test]
fn numa_balancing_matters_only_with_several_nodes() {
    let nodes = |list| ("/sys/devices/system/node/has_cpu", list);
    let mode = |mode| ("/proc/sys/kernel/numa_balancing", mode);
    let name = "numa_balancing";
    finds(
        &[nodes("0-1"), mode("0")],
        name,
        Status::Warning,
        "balancing=1",
    );
    finds(
        &[nodes("0,2"), mode("2")],
        name,
        Status::Warning,
        "balancing=3",
    );
    finds(
        &[nodes("0-1")],
        name,
        Status::Warning,
        "CONFIG_NUMA_BALANCING",
    );
    assert_eq!(finding(&[nodes("0-1"), mode("1")], name).status, Status::Ok);
    assert!(!doctor(&[nodes("0"), mode("0")]).text().contains(name));
}

#[test]
fn a_demand_for_signatures_is_named() {
    let secure_boot = (installation::SECURE_BOOT, "\u{6}\0\0\0\u{1}");
    let unlocked = ("/sys/kernel/security/lockdown", "[none] integrity");
    let locked = ("/sys/kernel/security/lockdown", "none [integrity]");
    let signing = |changes: &[File<'_>]| finding(changes, "module_loading");
    assert_eq!(signing(&[secure_boot, unlocked]).cure, None);
    for (changes, cause) in [
        (&[secure_boot, locked][..], "Secure Boot"),
        (&[locked], "lockdown"),
    ] {
        let Finding { detail, cure, .. } = signing(changes);
        assert!(detail.starts_with(cause) && cure.unwrap().contains("mokutil --import"));
    }
}

#[test]
fn the_advice_follows_the_hardware() {
    let json = |changes: &[File<'_>]| serde_json::to_value(doctor(changes)).unwrap();
    let pmu = ("/sys/bus/event_source/devices/cpu/type", "4");
    let small_pmu = ("/sys/bus/event_source/devices/cpu_atom/type", "10");
    let masks = (
        "/proc/cpuinfo",
        "processor\t: 0\nflags\t: hypervisor cat_l3",
    );
    let cache = |cpu| format!("/sys/devices/system/cpu/cpu{cpu}/cache/index3/shared_cpu_list");
    for (changes, plugin) in [
        (&[pmu, (&cache(0), "0")][..], "elastic"),
        (&[pmu, (&cache(0), "0"), (&cache(1), "1")], "dino"),
        (&[pmu, masks], "fair"),
        (&[pmu, masks, (MOUNTS, "a /b resctrl rw 0 0")], "elastic"),
        (&[small_pmu], "hsp"),
    ] {
        assert_eq!(json(changes)["recommended"]["plugin"], plugin);
    }

    let guest = json(&[masks]);
    let cure = guest["features"]["counters"]["cure"].as_str().unwrap();
    assert!(cure.contains("virtual machine"));
    let lfoc = json!({"name": "lfoc", "usable": false, "missing": ["counters"]});
    assert_eq!(guest["plugins"][3], lfoc);
}

#[test]
fn counters_without_misses_are_not_enough_for_dino() {
    let zen_1 = [
        ("/sys/kernel/corral/features/counters", "native"),
        (
            "/sys/kernel/corral/features/cache_misses",
            "unavailable: no event",
        ),
        (
            "/sys/kernel/corral/features/cache_allocation",
            "unavailable: rdt= turns it off",
        ),
    ];
    let text = doctor(&zen_1).text();
    assert!(
        text.contains("dino                  needs cache_misses\n"),
        "{text}"
    );
    assert!(text.contains("cure: change rdt="));
}

#[test]
fn elastic_is_not_said_to_suit_where_it_changes_nothing() {
    assert!(!doctor(&[]).text().contains("suits this machine"));
    let single = doctor(&[("/sys/devices/system/cpu/online", "0")]).text();
    assert!(single.contains("elastic               needs several_cpus\n"));
    assert!(single.ends_with("with one CPU there is nothing to divide."));
    let without_borrowers = [
        ("/sys/kernel/corral/state", "running"),
        ("/sys/kernel/corral/plugin", "elastic"),
        ("/sys/kernel/corral/managed", "3"),
        ("/sys/kernel/corral/plugins/elastic/stats/lent_cpus", "0"),
    ];
    finds(&without_borrowers, "state", Status::Note, "lending no CPU");
}

#[test]
fn the_build_checks_the_same_kernels() {
    let series = format!("ALL_SERIES=({})", installation::SERIES.join(" "));
    assert!(include_str!("../../../../kbuild/lib.sh").contains(&series));
    let options = format!("OPTIONS=({})", installation::OPTIONS[1..].join(" "));
    assert!(include_str!("../../../../check-kernel").contains(&options));
}
