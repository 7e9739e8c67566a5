// SPDX-License-Identifier: GPL-2.0

//! The first lines: which plugins run, and what an operator must not miss.

use super::text::{counted, faint, Lines};
use crate::{failure::LOAD_A_PLUGIN, snapshot::Snapshot};
use corral_io::escape::printable;
use ratatui::{
    style::Stylize,
    text::{Line, Span},
};

pub(super) fn badge() -> Span<'static> {
    " Corral ".bold().reversed()
}

pub(super) fn lines(snapshot: &Snapshot, is_saved: bool, width: usize) -> Lines {
    let mut lines = vec![summary(snapshot, is_saved, width)];
    if snapshot.state == "failed" {
        lines.push(format!(" {}", printable(&snapshot.last_exit)).red().into());
    } else if snapshot.plugins.is_empty() {
        lines.push(format!(" To start a plugin: {LOAD_A_PLUGIN}").into());
    } else if let Some(advice) = snapshot.lending_advice() {
        lines.push(format!(" {advice}").into());
    }
    let events = snapshot.events.iter().filter(|(_, &count)| count > 0);
    let events = Vec::from_iter(events.map(|(name, count)| format!("{name} {count}")));
    if !events.is_empty() {
        lines.push(faint(format!(" events: {}", printable(&events.join(", ")))).into());
    }
    lines
}

fn summary(snapshot: &Snapshot, is_saved: bool, width: usize) -> Line<'static> {
    let plugins = match snapshot.plugins.as_slice() {
        [] => "no plugin".into(),
        plugins => printable(&plugins.join(" + ")),
    };
    let state = match snapshot.state.as_str() {
        "running" => "running".green(),
        "failed" => "FAILED".red().bold(),
        state => printable(state).into(),
    };
    let mut line = Line::from(vec![badge(), format!(" {plugins} ").bold(), state]);
    let is_modelled = snapshot.features.values().any(|state| state == "modelled");
    let facts = [
        is_saved.then(|| "snapshot".yellow()),
        is_modelled.then(|| "modelled hardware".yellow()),
        Some(counted(snapshot.cpus.len() as u64, "CPU").into()),
        Some(counted(snapshot.managed, "managed thread").into()),
        Some(format!("scope {}", printable(&snapshot.scope)).into()),
    ];
    for fact in facts.into_iter().flatten() {
        if line.width() + 3 + fact.width() <= width {
            line.spans.extend([faint(" · "), fact]);
        }
    }
    line
}
