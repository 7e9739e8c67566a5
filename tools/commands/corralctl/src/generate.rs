// SPDX-License-Identifier: GPL-2.0

//! `corralctl generate`: writes the man pages and the shells' completions, for packages.

mod configuration;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::{Generator, Shell};
use clap_mangen::{
    roff::{roman, Roff},
    Man,
};
use std::{
    fs,
    path::{Path, PathBuf},
};

const NAME: &str = "corralctl";
const SOURCE: &str = concat!("Corral ", env!("CARGO_PKG_VERSION"));
const MANUAL: &str = "Corral Manual";
/// The date of the last change to the pages. That of the build would make a package irreproducible.
const DATE: &str = "2026-12-26";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where to make man/ and completions/
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

/// `command` has only the subcommands that users should see.
pub(crate) fn run(arguments: &Arguments, command: Command) -> Result<()> {
    let man = arguments.directory.join("man");
    let completions = arguments.directory.join("completions");
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command.clone(), NAME, &mut script);
        save(&completions, &shell.file_name(NAME), &script)?;
    }
    let mut command = command.disable_help_subcommand(true);
    command.build();
    for command in [&command].into_iter().chain(command.get_subcommands()) {
        let name = command.get_display_name().unwrap_or(NAME);
        save(&man, &format!("{name}.1"), &page(command)?)?;
    }
    let page = configuration::page().render();
    save(&man, "corral.toml.5", page.as_bytes())
}

fn save(directory: &Path, name: &str, content: &[u8]) -> Result<()> {
    let path = directory.join(name);
    let saved = fs::create_dir_all(directory).and_then(|()| fs::write(&path, content));
    saved.with_context(|| format!("cannot write {path:?}"))
}

fn page(command: &Command) -> Result<Vec<u8>> {
    let title = command.get_display_name().unwrap_or(NAME).to_uppercase();
    // clap_mangen would fill the examples like prose.
    let bare = command.clone().after_help(None).after_long_help(None);
    let man = Man::new(bare.version(None));
    let mut page = Vec::new();
    let man = man.title(title).date(DATE).source(SOURCE).manual(MANUAL);
    man.render(&mut page)?;

    let mut rest = Roff::new();
    if let Some(text) = command.get_after_long_help().or(command.get_after_help()) {
        let text = text.to_string();
        rest.control("SH", ["EXAMPLES"]);
        verbatim(&mut rest, text.trim_start_matches("Examples:\n"));
    }
    rest.control("SH", ["SEE ALSO"]);
    if !command.has_subcommands() {
        rest.text([roman("corralctl(1),")]);
    }
    rest.text([roman("corral.toml(5)")]);
    page.extend(rest.render().bytes());
    Ok(page)
}

fn verbatim(page: &mut Roff, text: &str) {
    page.control("nf", []);
    for line in text.lines() {
        page.text([roman(line)]);
    }
    page.control("fi", []);
}
