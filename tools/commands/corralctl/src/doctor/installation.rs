// SPDX-License-Identifier: GPL-2.0

//! Whether the modules can be built for this kernel and loaded into it.

use super::{Finding, Status, System};
use corral_control::{builtin, module};
use procfs::{ConfigSetting, FromRead, KernelConfig};
use std::{collections::HashMap, fs};

/// A test keeps these two as the build has them.
pub(super) const SERIES: [&str; 2] = ["7.2", "7.3"];
pub(super) const OPTIONS: [&str; 8] = [
    "RUST",
    "X86_64",
    "SMP",
    "MODULES",
    "SYSFS",
    "CGROUPS",
    "TRACEPOINTS",
    "DYNAMIC_FTRACE_WITH_ARGS",
];
pub(super) const SECURE_BOOT: &str =
    "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";
const GET_A_KERNEL: &str =
    "boot a kernel such as Debian 13's: sudo apt-get install -t trixie-backports linux-image-amd64";

pub(super) struct Kernel<'a> {
    system: &'a System,
    release: String,
    /// The modules of Corral that `modprobe` would find.
    installed: Vec<String>,
}

fn installed_modules(system: &System, release: &str) -> Vec<String> {
    let dependencies = system.text(&format!("/lib/modules/{release}/modules.dep"));
    let names = dependencies.lines().filter_map(|line| {
        let file = line.split(':').next()?.rsplit('/').next()?;
        let (name, _) = file.split_once(".ko")?;
        name.starts_with(module::CORE).then(|| name.into())
    });
    names.collect()
}

impl<'a> Kernel<'a> {
    pub(super) fn running_on(system: &'a System) -> Self {
        let release = system.text("/proc/sys/kernel/osrelease");
        Self {
            system,
            installed: installed_modules(system, &release),
            release,
        }
    }

    fn is_installed(&self, module: &str) -> bool {
        self.installed.iter().any(|name| name == module)
    }

    /// Something that a build needs is missing, which does not matter once there is a module.
    fn cannot_build(&self, detail: impl Into<String>) -> Finding {
        if self.is_installed(module::CORE) || self.system.is_corral_loaded() {
            return Status::Note.with(detail);
        }
        Status::Failed.with(detail)
    }

    fn series(&self) -> String {
        let numbers = self.release.split(|letter: char| !letter.is_ascii_digit());
        Vec::from_iter(numbers.take(2)).join(".")
    }

    pub(super) fn version(&self) -> Finding {
        let linux = format!("Linux {}", self.release);
        if SERIES.contains(&&*self.series()) {
            return Status::Ok.with(linux);
        }
        let detail = format!("{linux}, but Corral is made for {}", SERIES.join(" and "));
        self.cannot_build(detail).cure(GET_A_KERNEL)
    }

    fn configuration(&self) -> Option<HashMap<String, ConfigSetting>> {
        let (system, release) = (self.system, &self.release);
        let built_in = system.has("/proc/config.gz").then(procfs::kernel_config);
        let files = [
            format!("/boot/config-{release}"),
            format!("/lib/modules/{release}/config"),
            format!("/lib/modules/{release}/build/.config"),
        ];
        let read = |file: &String| KernelConfig::from_file(system.path(file)).map(|read| read.0);
        let candidates = built_in.into_iter().chain(files.iter().map(read));
        candidates.flatten().find(|options| !options.is_empty())
    }

    pub(super) fn options(&self) -> Finding {
        let Some(configuration) = self.configuration() else {
            if self.system.is_corral_loaded() {
                return Status::Ok.with("the module is loaded, so it has CONFIG_RUST and the rest");
            }
            let cure = format!("install its headers, or /boot/config-{}", self.release);
            let detail = "the kernel's configuration is not at hand, so CONFIG_RUST is unknown";
            return Status::Note.with(detail).cure(cure);
        };
        let mut missing = Vec::from(OPTIONS.map(|option| format!("CONFIG_{option}")));
        missing.retain(|option| configuration.get(option) != Some(&ConfigSetting::Yes));
        if missing.is_empty() {
            return Status::Ok.with("CONFIG_RUST and the others that Corral needs are set");
        }
        let detail = format!("the kernel was built without {}", missing.join(", "));
        self.cannot_build(detail).cure(GET_A_KERNEL)
    }

    pub(super) fn headers(&self) -> Finding {
        const INSTALL: &str = "sudo apt-get install";
        let (release, series) = (&self.release, self.series());
        let build = format!("/lib/modules/{release}/build");
        let source = format!("/usr/src/linux-source-{series}.tar.xz");
        if !self.system.has(&build) {
            self.cannot_build("there are none for this kernel, and building modules needs them")
                .cure(format!("{INSTALL} linux-headers-{release}"))
        } else if self.system.has(&format!("{build}/rust/libkernel.rmeta")) {
            Status::Ok.with(format!("{build}, with the Rust metadata"))
        } else if self.system.has(&source) {
            Status::Ok.with(format!("{build}; the Rust metadata is made from {source}"))
        } else {
            let packages = format!("linux-source-{series}, or on Ubuntu linux-lib-rust-{release}");
            self.cannot_build("they lack the Rust metadata, and there is no source to make it from")
                .cure(format!("{INSTALL} {packages}"))
        }
    }

    pub(super) fn modules(&self) -> Finding {
        const INSTALL: &str =
            "install the corral-dkms package, or in a checkout: make && sudo make install";
        let (system, release) = (self.system, &self.release);
        let mut missing = Vec::from_iter(builtin::all().iter().map(|known| module::of(known.name)));
        missing.retain(|module| !self.is_installed(module));
        if !self.is_installed(module::CORE) {
            let mut others = system.list("/lib/modules");
            others.retain(|other| !installed_modules(system, other).is_empty());
            let mut detail = format!("they are not installed for Linux {release}");
            if !others.is_empty() {
                detail += &format!(", only for {}", others.join(", "));
            }
            let has_dkms = system.has("/var/lib/dkms/corral");
            let cure = has_dkms.then_some("sudo dkms autoinstall");
            self.cannot_build(detail).cure(cure.unwrap_or(INSTALL))
        } else if missing.is_empty() {
            Status::Ok.with("installed for this kernel")
        } else {
            let detail = format!("not installed: {}", missing.join(", "));
            Status::Warning.with(detail).cure(INSTALL)
        }
    }

    /// The package keeps the log of a build that failed, until one succeeds.
    pub(super) fn dkms(&self) -> Option<Finding> {
        let release = &self.release;
        let log = format!("/var/lib/corral-dkms/failed-{release}.log");
        let text = self.system.has(&log).then(|| self.system.text(&log))?;
        let is_error = |line: &&str| line.starts_with("error") || line.contains("error:");
        let last_message = text.lines().rfind(|line| !line.starts_with("make"));
        let reason = text.lines().find(is_error).or(last_message);
        let reason = reason.unwrap_or("no reason is given");
        let detail = format!("the build for this kernel failed: {reason:.300}");
        let cure = format!("mend what {log} says, then: sudo dkms autoinstall -k {release}");
        Some(self.cannot_build(detail).cure(cure))
    }
}

/// Whether the kernel admits Corral's modules.
pub(super) fn module_loading(system: &System) -> Finding {
    const ENROL: &str = "sign the modules, as DKMS does, and enrol the key: \
                         sudo mokutil --import /var/lib/dkms/mok.pub, then reboot";
    let is_loaded = system.is_corral_loaded();
    if system.text("/proc/sys/kernel/modules_disabled") == "1" {
        let detail = "kernel.modules_disabled forbids loading any module";
        let cure = "reboot, and have Corral loaded before that is set";
        let status = if is_loaded {
            Status::Warning
        } else {
            Status::Failed
        };
        return status.with(detail).cure(cure);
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
