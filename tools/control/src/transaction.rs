// SPDX-License-Identifier: GPL-2.0

//! Changes to the machine that can be taken back.

use crate::{
    module,
    rules::{Listing, Rule},
    sysfs, Selection,
};
use anyhow::{bail, ensure, Result};
use corral_sim::untrusted::quoted;
use std::{
    collections::BTreeSet,
    io::{self, Write},
    mem,
};

/// The settings that read as the CPUs which they stand for, even when they are `auto`.
pub const CPU_LISTS: [&str; 3] = ["cpus", "big_cpus", "slow_cpus"];

/// Saves each thing before it changes it. Dropping it rolls back, unless it was committed.
///
/// After an error it still holds what was done before. Transactions may nest.
#[derive(Default)]
#[must_use]
pub struct Transaction {
    /// Files, and what to write to each, from the last to the first.
    undo: Vec<(String, String)>,
    /// The active plugins, from before the first step that could change them.
    plugins: Option<Vec<String>>,
    /// The modules that this has loaded.
    modules: Vec<String>,
}

impl Transaction {
    /// Loads `corral.ko`, if need be.
    pub fn load_core(&mut self) -> Result<()> {
        if !sysfs::is_present() {
            self.load_module(module::CORE)?;
        }
        Ok(())
    }

    /// Loads `plugin`, if need be. The kernel then activates it, if its resources are free.
    pub fn load(&mut self, plugin: &str) -> Result<()> {
        self.load_core()?;
        if !sysfs::has_plugin(plugin) {
            self.save_plugins()?;
            let module = module::of(plugin);
            self.load_module(&module)?;
            ensure!(sysfs::has_plugin(plugin), "{module} is not a plugin");
        }
        Ok(())
    }

    fn load_module(&mut self, module: &str) -> Result<()> {
        let is_new = !module::is_loaded(module);
        module::load(module)?;
        self.modules.extend(is_new.then(|| module.into()));
        Ok(())
    }

    fn save_plugins(&mut self) -> Result<()> {
        if self.plugins.is_none() {
            self.plugins = Some(sysfs::plugins()?);
        }
        Ok(())
    }

    /// Writes a setting, such as `scope`, unless it has that value.
    pub fn set(&mut self, file: &str, value: &str) -> Result<()> {
        let before = sysfs::read_verbatim(file)?;
        if before.trim() != value.trim() || CPU_LISTS.contains(&file) {
            sysfs::write(file, value)?;
            self.undo.push((file.into(), before));
        }
        Ok(())
    }

    /// Writes a parameter of a loaded plugin.
    pub fn set_parameter(&mut self, plugin: &str, parameter: &str, value: &str) -> Result<()> {
        let known = sysfs::parameters(plugin)?;
        if !known.iter().any(|name| name == parameter) {
            let (parameter, known) = (quoted(parameter), known.join(", "));
            bail!("{plugin} has no parameter {parameter}; it has: {known}");
        }
        self.set(&format!("plugins/{plugin}/{parameter}"), value)
    }

    /// Loads a plugin and writes its parameters.
    pub fn prepare(&mut self, selection: &Selection) -> Result<()> {
        self.load(selection.name())?;
        (selection.parameters().iter()).try_for_each(|(parameter, value)| {
            self.set_parameter(selection.name(), parameter, value)
        })
    }

    /// Makes these loaded plugins the only active ones. One that is active already runs on.
    pub fn activate(&mut self, plugins: &[&str]) -> Result<()> {
        self.save_plugins()?;
        Ok(write_plugins(&plugins.join(" "))?)
    }

    /// Prepares `selections` and makes them the only active plugins. With none, that leaves
    /// everything to Linux.
    pub fn switch(&mut self, selections: &[Selection]) -> Result<()> {
        if selections.is_empty() && !sysfs::is_present() {
            return Ok(());
        }
        selections.iter().try_for_each(|it| self.prepare(it))?;
        self.activate(&Vec::from_iter(selections.iter().map(Selection::name)))
    }

    /// Adds a rule for a cgroup. Rolling back removes it, unless `before` has it, which must
    /// therefore have all paths. A pid's rule could not be put back with its children.
    pub fn add_rule(&mut self, rule: &Rule, before: &Listing) -> Result<()> {
        sysfs::write(rule.kind, &rule.subject)?;
        if !before.rules.contains(rule) {
            // Detaching removes the subject's rule of the other kind too.
            self.save_rules(&rule.subject, before);
            self.undo.push(("detach".into(), rule.subject.clone()));
        }
        Ok(())
    }

    /// Removes the rules of the cgroup `subject`. Rolling back adds those that `before` has.
    pub fn remove_rules(&mut self, subject: &str, before: &Listing) -> Result<()> {
        sysfs::write("detach", subject)?;
        self.save_rules(subject, before);
        Ok(())
    }

    fn save_rules(&mut self, subject: &str, listing: &Listing) {
        let rules = listing.of(subject);
        (self.undo).extend(rules.map(|it| (it.kind.into(), subject.into())));
    }

    /// Removes all rules that name cgroups, but for `wanted`. Returns the rules that are left,
    /// from which some of `wanted` may be missing if the kernel could not list them all.
    pub fn prune_path_rules(&mut self, wanted: &[Rule]) -> Result<Listing> {
        loop {
            let listing = Listing::read()?;
            let unwanted = listing.paths().filter(|it| !wanted.contains(it));
            let mut doomed = BTreeSet::from_iter(unwanted.map(|it| &it.subject));
            // The rules beyond the kernel's page show only once others have made room.
            if doomed.is_empty() && !listing.has_all_paths() {
                doomed.extend(listing.paths().map(|it| &it.subject));
            }
            if doomed.is_empty() {
                return Ok(listing);
            }
            for subject in doomed {
                self.remove_rules(subject, &listing)?;
            }
        }
    }

    /// Keeps the changes.
    pub fn commit(mut self) {
        self.undo.clear();
        self.modules.clear();
        self.plugins = None;
    }

    /// Puts back all that it can, and reports what it could not.
    pub fn roll_back(mut self) -> Result<()> {
        self.undo_all()
    }

    fn undo_all(&mut self) -> Result<()> {
        let mut errors = Vec::new();
        for (file, value) in mem::take(&mut self.undo).iter().rev() {
            errors.extend(write_back(file, value).err().map(|it| it.to_string()));
        }
        if let Some(plugins) = self.plugins.take() {
            let switched = write_plugins(&plugins.join(" "));
            errors.extend(switched.err().map(|it| it.to_string()));
        }
        for module in mem::take(&mut self.modules).iter().rev() {
            if module::is_loaded(module) {
                errors.extend(module::unload(module).err().map(|it| format!("{it:#}")));
            }
        }
        let failures = errors.join("; ");
        ensure!(errors.is_empty(), "cannot put everything back: {failures}");
        Ok(())
    }
}

fn write_plugins(names: &str) -> io::Result<()> {
    sysfs::write("plugin", if names.is_empty() { "none" } else { names })
}

fn write_back(file: &str, value: &str) -> io::Result<()> {
    if CPU_LISTS.contains(&file) {
        // If the default gives the same CPUs, it is taken to have been in force.
        sysfs::write(file, "auto")?;
        if sysfs::read_verbatim(file)? == value {
            return Ok(());
        }
    }
    match sysfs::write(file, value) {
        Err(error) if file == "detach" && error.kind() == io::ErrorKind::NotFound => Ok(()),
        written => written,
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if let Err(error) = self.undo_all() {
            let _ = writeln!(io::stderr(), "corralctl: {error}");
        }
    }
}
