// SPDX-License-Identifier: GPL-2.0

//! Whether the modules can be built for this kernel and loaded into it.

use super::{
    finding::{Finding, Status},
    System,
};
use corral_control::{builtin, module};
use std::process::Command;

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
const GET_A_KERNEL: &str =
    "boot a kernel such as Debian 13's: sudo apt-get install -t trixie-backports linux-image-amd64";

struct Kernel<'a> {
    system: &'a System,
    release: String,
    /// The modules of Corral that `modprobe` would find.
    installed: Vec<String>,
}

pub(super) fn examine(system: &System) -> Vec<Finding> {
    let release = system.text("/proc/sys/kernel/osrelease");
    let kernel = Kernel {
        system,
        installed: installed_modules(system, &release),
        release,
    };
    let findings = [
        kernel.version(),
        kernel.options(),
        kernel.headers(),
        kernel.modules(),
    ];
    findings.into_iter().chain(kernel.dkms()).collect()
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

impl Kernel<'_> {
    fn is_installed(&self, module: &str) -> bool {
        self.installed.iter().any(|it| it == module)
    }

    /// What a build needs does not matter once there is a module.
    fn build_obstacle(&self) -> Status {
        match self.is_installed(module::CORE) || self.system.is_corral_loaded() {
            true => Status::Note,
            false => Status::Failed,
        }
    }

    fn series(&self) -> String {
        let numbers = self.release.split(|it: char| !it.is_ascii_digit());
        Vec::from_iter(numbers.take(2)).join(".")
    }

    fn version(&self) -> Finding {
        let linux = format!("Linux {}", self.release);
        if SERIES.contains(&&*self.series()) {
            return Status::Ok.of("kernel", linux);
        }
        let detail = format!("{linux}, but Corral is made for {}", SERIES.join(" and "));
        self.build_obstacle()
            .of("kernel", detail)
            .cure(GET_A_KERNEL)
    }

    fn configuration(&self) -> Option<String> {
        let (system, release) = (self.system, &self.release);
        let files = [
            format!("/boot/config-{release}"),
            format!("/lib/modules/{release}/config"),
            format!("/lib/modules/{release}/build/.config"),
        ];
        let built_in = || {
            let path = Some(system.path("/proc/config.gz")).filter(|it| it.exists())?;
            let output = Command::new("gzip").arg("-dc").arg(path).output().ok()?;
            String::from_utf8(output.stdout).ok()
        };
        let texts = built_in()
            .into_iter()
            .chain(files.iter().map(|it| system.text(it)));
        texts.into_iter().find(|text| !text.is_empty())
    }

    fn options(&self) -> Finding {
        const NAME: &str = "kernel_options";
        let Some(text) = self.configuration() else {
            return match self.system.is_corral_loaded() {
                true => Status::Ok.of(
                    NAME,
                    "the module is loaded, so it has CONFIG_RUST and the rest",
                ),
                false => Status::Note
                    .of(
                        NAME,
                        "the kernel's configuration is not at hand, so CONFIG_RUST is unknown",
                    )
                    .cure(format!(
                        "install its headers, or /boot/config-{}",
                        self.release
                    )),
            };
        };
        let mut missing = Vec::from(OPTIONS.map(|it| format!("CONFIG_{it}")));
        missing.retain(|option| {
            !text
                .lines()
                .any(|line| line.strip_suffix("=y") == Some(option))
        });
        match missing.is_empty() {
            true => Status::Ok.of(NAME, "CONFIG_RUST and the others that Corral needs are set"),
            false => (self.build_obstacle())
                .of(
                    NAME,
                    format!("the kernel was built without {}", missing.join(", ")),
                )
                .cure(GET_A_KERNEL),
        }
    }

    fn headers(&self) -> Finding {
        let (release, series) = (&self.release, self.series());
        let build = format!("/lib/modules/{release}/build");
        let source = format!("/usr/src/linux-source-{series}.tar.xz");
        let lack = |detail| self.build_obstacle().of("headers", detail);
        if !self.system.has(&build) {
            lack("there are none for this kernel, and building modules needs them")
                .cure(format!("sudo apt-get install linux-headers-{release}"))
        } else if self.system.has(&format!("{build}/rust/libkernel.rmeta")) {
            Status::Ok.of("headers", format!("{build}, with the Rust metadata"))
        } else if self.system.has(&source) {
            Status::Ok.of(
                "headers",
                format!("{build}; the Rust metadata is made from {source}"),
            )
        } else {
            lack("they lack the Rust metadata, and there is no source to make it from").cure(
                format!(
                "sudo apt-get install linux-source-{series}, or on Ubuntu linux-lib-rust-{release}"
            ),
            )
        }
    }

    fn modules(&self) -> Finding {
        const INSTALL: &str =
            "install the corral-dkms package, or in a checkout: make && sudo make install";
        let (system, release) = (self.system, &self.release);
        let mut missing = Vec::from_iter(builtin::all().iter().map(|it| module::of(it.name)));
        missing.retain(|it| !self.is_installed(it));
        if !self.is_installed(module::CORE) {
            let mut others = system.list("/lib/modules");
            others.retain(|it| !installed_modules(system, it).is_empty());
            let mut detail = format!("they are not installed for Linux {release}");
            if !others.is_empty() {
                detail += &format!(", only for {}", others.join(", "));
            }
            let cure = match system.has("/var/lib/dkms/corral") {
                true => "sudo dkms autoinstall",
                false => INSTALL,
            };
            self.build_obstacle().of("modules", detail).cure(cure)
        } else if missing.is_empty() {
            Status::Ok.of("modules", "installed for this kernel")
        } else {
            let detail = format!("not installed: {}", missing.join(", "));
            Status::Warning.of("modules", detail).cure(INSTALL)
        }
    }

    /// The package keeps the log of a build that failed, until one succeeds.
    fn dkms(&self) -> Option<Finding> {
        let release = &self.release;
        let log = format!("/var/lib/corral-dkms/failed-{release}.log");
        if !self.system.has(&log) {
            return None;
        }
        let text = self.system.text(&log);
        let first_error = text
            .lines()
            .find(|it| it.starts_with("error") || it.contains("error:"));
        let last_word = || text.lines().rfind(|it| !it.starts_with("make"));
        let reason = first_error
            .or_else(last_word)
            .unwrap_or("no reason is given");
        let detail = format!("the build for this kernel failed: {reason:.300}");
        let cure = format!("mend what {log} says, then: sudo dkms autoinstall -k {release}");
        Some(self.build_obstacle().of("dkms", detail).cure(cure))
    }
}
