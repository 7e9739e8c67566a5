// SPDX-License-Identifier: GPL-2.0

//! Changes to the machine that can be taken back.

use crate::{module, rules::Rule, sysfs, PluginSpec};
use anyhow::{bail, ensure, Error, Result};
use corral_io::escape::quoted;
use std::io::{self, Write};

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
            self.load_module(module::CORE, &[])?;
        }
        Ok(())
    }

    /// Loads `plugin`, if need be. That does not activate it.
    pub fn load(&mut self, plugin: &str) -> Result<()> {
        self.load_core()?;
        if !sysfs::has_plugin(plugin) {
            let module = module::of(plugin);
            self.load_module(&module, &["activate=0"])?;
            ensure!(sysfs::has_plugin(plugin), "{module} is not a plugin");
        }
        Ok(())
    }

    fn load_module(&mut self, module: &str, options: &[&str]) -> Result<()> {
        let is_new = !module::is_loaded(module);
        module::load(module, options)?;
        self.modules.extend(is_new.then(|| module.into()));
        Ok(())
    }

    /// Writes a setting, such as `scope`, unless it has that value.
    pub fn set(&mut self, file: &str, value: &str) -> Result<()> {
        let before = sysfs::read_setting(file)?;
        if !sysfs::is_same_value(file, &before, value) {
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
    pub fn prepare(&mut self, spec: &PluginSpec) -> Result<()> {
        let plugin = spec.name();
        self.load(plugin)?;
        spec.check_bounds(|parameter| Ok(sysfs::read(&format!("plugins/{plugin}/{parameter}"))?))?;
        for (parameter, value) in spec.parameters() {
            self.set_parameter(plugin, parameter, value)?;
        }
        Ok(())
    }

    /// Makes these loaded plugins the only active ones. One that is active already runs on.
    pub fn activate(&mut self, plugins: &[&str]) -> Result<()> {
        let before = sysfs::plugins()?;
        let is_same = before.len() == plugins.len()
            && before.iter().all(|name| plugins.contains(&name.as_str()));
        self.plugins.get_or_insert(before);
        // Only a write ends the state `failed`.
        if !is_same || sysfs::read::<String>("state")? == "failed" {
            write_plugins(plugins.join(" "))?;
        }
        Ok(())
    }

    /// Prepares `specs` and makes them the only active plugins. With none, that leaves
    /// everything to Linux.
    pub fn switch(&mut self, specs: &[PluginSpec]) -> Result<()> {
        if specs.is_empty() && !sysfs::is_present() {
            return Ok(());
        }
        specs.iter().try_for_each(|spec| self.prepare(spec))?;
        self.activate(&Vec::from_iter(specs.iter().map(PluginSpec::name)))
    }

    /// Adds a rule for a cgroup, which must not be in force yet, since rolling back removes it.
    /// A pid's rule could not be put back with its children.
    pub fn add_rule(&mut self, rule: &Rule) -> Result<()> {
        sysfs::write(rule.kind, &rule.subject)?;
        self.undo.push(("detach".into(), rule.to_string()));
        Ok(())
    }

    /// Removes a rule for a cgroup, unless it is gone already.
    pub fn remove_rule(&mut self, rule: &Rule) -> Result<()> {
        match sysfs::write("detach", rule) {
            Ok(()) => self.undo.push((rule.kind.into(), rule.subject.clone())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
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
        let mut results = Vec::new();
        for (file, value) in self.undo.drain(..).rev() {
            results.push(match sysfs::write(&file, value) {
                // Someone else has removed the rule.
                Err(error) if file == "detach" && error.kind() == io::ErrorKind::NotFound => Ok(()),
                written => written.map_err(Error::from),
            });
        }
        if let Some(names) = self.plugins.take() {
            results.push(write_plugins(names.join(" ")));
        }
        let modules = self.modules.drain(..).rev();
        let loaded = modules.filter(|name| module::is_loaded(name));
        results.extend(loaded.map(|name| module::unload(&name)));
        let errors = results.into_iter().filter_map(Result::err);
        let errors = Vec::from_iter(errors.map(|error| format!("{error:#}"))).join("; ");
        ensure!(errors.is_empty(), "cannot put everything back: {errors}");
        Ok(())
    }
}

fn write_plugins(names: String) -> Result<()> {
    let names = if names.is_empty() { "none" } else { &names };
    Ok(sysfs::write("plugin", names)?)
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if let Err(error) = self.undo_all() {
            let _ = writeln!(io::stderr(), "corralctl: {error}");
        }
    }
}
