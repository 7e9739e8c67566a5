// SPDX-License-Identifier: GPL-2.0

//! Whether the kernel admits Corral's modules.

use super::{
    finding::{Finding, Status},
    System,
};
use corral_control::module;
use std::fs;

pub(super) const SECURE_BOOT: &str =
    "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";

pub(super) fn examine(system: &System) -> Finding {
    const ENROL: &str = "sign the modules, as DKMS does, and enrol the key: \
                         sudo mokutil --import /var/lib/dkms/mok.pub, then reboot";
    let is_loaded = system.is_corral_loaded();
    if system.text("/proc/sys/kernel/modules_disabled") == "1" {
        let status = if is_loaded {
            Status::Warning
        } else {
            Status::Failed
        };
        return status
            .with("kernel.modules_disabled forbids loading any module")
            .cure("reboot, and have Corral loaded before that is set");
    }
    let lockdown = system.text("/sys/kernel/security/lockdown");
    // The variable's value follows four bytes of attributes.
    let variable = fs::read(system.path(SECURE_BOOT)).unwrap_or_default();
    let secure_boot = variable.get(4) == Some(&1);
    let is_locked = !lockdown.is_empty() && !lockdown.contains("[none]");
    let is_enforced = is_locked || system.text("/sys/module/module/parameters/sig_enforce") == "Y";
    // Whether Secure Boot binds modules is the distribution's choice, which lockdown shows.
    let cause = if secure_boot && (is_enforced || lockdown.is_empty()) {
        "Secure Boot"
    } else if is_locked {
        "lockdown"
    } else if is_enforced {
        "module.sig_enforce"
    } else {
        return Status::Ok.with("neither Secure Boot nor lockdown asks for signatures");
    };
    let demand = format!("{cause} admits only signed modules");
    if is_loaded {
        return Status::Ok.with(format!("{demand}, and Corral's was admitted"));
    }
    match module::field(module::CORE, "signer").ok().as_deref() {
        Some("") => Status::Failed.with(format!("{demand}, and Corral's are not signed")),
        Some(key) => Status::Warning.with(format!("{demand}; the key \"{key}\" must be enrolled")),
        None => Status::Warning.with(demand),
    }
    .cure(ENROL)
}
