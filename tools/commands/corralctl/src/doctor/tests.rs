// SPDX-License-Identifier: GPL-2.0

use super::{finding::Status, *};
use serde_json::json;
use std::fs;

const RELEASE: &str = "7.3.8+deb13-amd64";
const PMU: &str = "/sys/bus/event_source/devices/cpu/type";

/// A machine on which all is installed and nothing is loaded, but for `changes`. There, `R` stands
/// for the kernel's release, and an empty text removes a file.
fn doctor(changes: &[(&str, &str)]) -> Report {
    let options = installation::OPTIONS
        .map(|it| format!("CONFIG_{it}=y\n"))
        .concat();
    let plugins = corral_control::builtin::all();
    let plugins = plugins
        .iter()
        .map(|it| format!("updates/corral_{}.ko.xz: a.ko\n", it.name));
    let modules = String::from_iter(plugins) + "updates/corral.ko.xz:\n";
    let healthy = [
        ("/proc/sys/kernel/osrelease", RELEASE),
        ("/proc/sys/kernel/panic_on_oops", "0"),
        ("/proc/mounts", "none /sys/fs/cgroup cgroup2 rw 0 0"),
        ("/boot/config-R", &options),
        ("/lib/modules/R/modules.dep", &modules),
        ("/lib/modules/R/build/Makefile", "#"),
        ("/usr/src/linux-source-7.3.tar.xz", "#"),
    ];
    let root = tempfile::tempdir().unwrap();
    let system = System::at(root.path());
    let files = std::collections::BTreeMap::from_iter(healthy.iter().chain(changes).copied());
    for (path, text) in files.into_iter().filter(|it| !it.1.is_empty()) {
        let path = system.path(&path.replace('R', RELEASE));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    examine(&system)
}

/// Asserts the status of the check `name`, and that its detail or cure has `words`.
#[track_caller]
fn finds(changes: &[(&str, &str)], name: &str, status: Status, words: &str) {
    let report = doctor(changes);
    let finding = report.checks.iter().find(|it| it.name == name).unwrap();
    let said = format!("{} {}", finding.detail, finding.cure.as_ref().unwrap());
    assert!(
        finding.status == status && said.contains(words),
        "{finding:?}"
    );
    assert!(status != Status::Failed || !report.is_ok());
}

#[test]
fn a_healthy_machine_lacks_only_a_plugin() {
    let report = doctor(&[]);
    let unwell = report.checks.iter().filter(|it| it.status != Status::Ok);
    assert_eq!(Vec::from_iter(unwell.map(|it| it.name)), ["state"]);
    assert!(report.is_ok() && report.text().ends_with("sudo corralctl use elastic"));
}

#[test]
fn what_keeps_the_modules_from_being_built_has_its_cure() {
    let unbuilt = ("/lib/modules/R/modules.dep", "");
    let failed = |change, name, words| finds(&[unbuilt, change], name, Status::Failed, words);
    failed(
        ("/proc/sys/kernel/osrelease", "7.30.1"),
        "kernel",
        "trixie-backports",
    );
    failed(
        ("/boot/config-R", "CONFIG_RUST_IS_AVAILABLE=y"),
        "kernel_options",
        "CONFIG_RUST,",
    );
    failed(
        ("/lib/modules/R/build/Makefile", ""),
        "headers",
        "linux-headers-7.3.8+",
    );
    failed(
        ("/usr/src/linux-source-7.3.tar.xz", ""),
        "headers",
        "linux-source-7.3",
    );
    failed(
        ("/lib/modules/7.2.1/modules.dep", "corral.ko:"),
        "modules",
        "only for 7.2.1",
    );
    let log = "make: Entering\ncorral: bindgen is missing\nmake: *** Error 1";
    failed(
        ("/var/lib/corral-dkms/failed-R.log", log),
        "dkms",
        "failed: corral: bindgen is",
    );
    finds(
        &[("/lib/modules/R/build/Makefile", "")],
        "headers",
        Status::Note,
        "install",
    );
}

#[test]
fn what_keeps_them_from_working_has_its_cure() {
    let warns = |change, name, words| finds(&[change], name, Status::Warning, words);
    warns(
        ("/proc/mounts", "a /sys/fs/cgroup/cpu cgroup rw"),
        "cgroup_v2",
        "unified",
    );
    warns(
        ("/proc/mounts", "a /mnt resctrl rw"),
        "resctrl",
        "umount /mnt",
    );
    warns(
        ("/proc/sys/kernel/panic_on_oops", "1"),
        "panic_on_oops",
        "sysctl",
    );
    warns(
        ("/etc/corral.toml", "\nscope = 1"),
        "configuration",
        "corral.toml:2: ",
    );
    let ejected = [
        ("/sys/kernel/corral/state", "failed"),
        ("/sys/kernel/corral/last_exit", "x: ejected: \u{1b}[2J"),
    ];
    finds(&ejected, "state", Status::Failed, "x: ejected");
    assert!(!doctor(&ejected).text().contains('\u{1b}'));
}

#[test]
fn a_demand_for_signatures_is_named() {
    let cure = |changes: &[(&str, &str)]| {
        let checks = doctor(changes).checks;
        let found = checks
            .into_iter()
            .find(|it| it.name == "module_loading")
            .unwrap();
        Some(format!("{}: {}", found.detail, found.cure?))
    };
    let secure_boot = (signing::SECURE_BOOT, "\u{6}\0\0\0\u{1}");
    let lockdown = |mode| ("/sys/kernel/security/lockdown", mode);
    assert_eq!(cure(&[secure_boot, lockdown("[none] integrity")]), None);
    let said = cure(&[secure_boot, lockdown("none [integrity]")]).unwrap();
    assert!(said.starts_with("Secure Boot") && said.contains("mokutil --import"));
    assert!(cure(&[lockdown("none [integrity]")])
        .unwrap()
        .starts_with("lockdown"));
}

#[test]
fn the_advice_follows_the_hardware() {
    let advice = |changes: &[(&str, &str)]| doctor(changes).json()["recommended"]["plugin"].clone();
    let (pmu, masks) = ((PMU, "4"), ("/proc/cpuinfo", "flags\t: fpu cat_l3"));
    let caches = [
        (
            "/sys/devices/system/cpu/cpu0/cache/index3/shared_cpu_list",
            "0",
        ),
        (
            "/sys/devices/system/cpu/cpu1/cache/index3/shared_cpu_list",
            "1",
        ),
    ];
    assert_eq!(advice(&[pmu, caches[0]]), "elastic");
    assert_eq!(advice(&[pmu, caches[0], caches[1]]), "dino");
    assert_eq!(advice(&[pmu, masks]), "fair");
    assert_eq!(
        advice(&[pmu, masks, ("/proc/mounts", "a /b resctrl rw")]),
        "elastic"
    );
    assert_eq!(
        advice(&[("/sys/bus/event_source/devices/cpu_atom/type", "10")]),
        "hsp"
    );

    let guest = doctor(&[("/proc/cpuinfo", "flags\t: hypervisor cat_l3")]).json();
    let cure = guest["features"]["counters"]["cure"].as_str().unwrap();
    assert!(cure.contains("virtual machine"));
    assert_eq!(
        guest["plugins"][3],
        json!({"name": "lfoc", "usable": false, "missing": ["counters"]})
    );
}

#[test]
fn elastic_is_not_said_to_suit_where_it_changes_nothing() {
    assert!(!doctor(&[]).text().contains("suits this machine"));
    let single = doctor(&[("/sys/devices/system/cpu/online", "0")]);
    assert_eq!(single.hardware.missing_for("elastic"), ["several_cpus"]);
    assert!(single
        .text()
        .ends_with("with one CPU there is nothing to divide."));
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
    let script = include_str!("../../../../check-kernel");
    assert!(script.contains(&format!(
        "OPTIONS=({})",
        installation::OPTIONS[1..].join(" ")
    )));
}
