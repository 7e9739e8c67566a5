// SPDX-License-Identifier: GPL-2.0

//! The cores by owner.

use super::{
    state::UiState,
    text::{evenly, faint, flow, padded, widest, width_of, Lines, FAINT},
};
use crate::snapshot::{Application, Snapshot};
use corral::CpuSet;
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
};

pub(super) const LEGEND: &str = "A its own  a runs there  + several  = shared  ~ reserved  · free";

/// The places that a CPU takes when it is shown with its number.
const NUMBERED: std::ops::RangeInclusive<usize> = 5..=18;
const MAX_LABEL_WIDTH: usize = 21;

/// The CPUs of one kind in one group.
struct Block {
    group: u32,
    kind: &'static str,
    cpus: CpuSet,
}

/// One of the applications that were given a CPU, have it reserved or run on it, and their number.
type Users<'a> = Option<(&'a Application, usize)>;

#[derive(Clone, Copy, Default)]
struct Core<'a> {
    given: Users<'a>,
    /// Withheld from others for an application that may run anywhere.
    reserved: Users<'a>,
    running: Users<'a>,
}

struct CoreMap<'a> {
    ui: &'a UiState,
    width: usize,
    blocks: Vec<Block>,
    /// By the number of the CPU.
    cores: Vec<Core<'a>>,
}

/// The same CPUs in ever fewer lines.
pub(super) fn layouts(ui: &UiState, width: usize) -> Vec<Lines> {
    let mut map = CoreMap {
        ui,
        width,
        blocks: blocks(&ui.snapshot),
        cores: vec![Core::default(); CpuSet::default().words().len() * 64],
    };
    if map.blocks.is_empty() {
        return vec![vec![faint(" None of Corral's CPUs is online.").into()]];
    }
    for app in &ui.snapshot.applications {
        let with_app = |users: Users<'_>| Some((app, users.map_or(1, |(_, count)| count + 1)));
        for cpu in app.given_cpus().iter() {
            let core = &mut map.cores[cpu as usize];
            if app.is_only_reserving() {
                core.reserved = with_app(core.reserved);
            } else {
                core.given = with_app(core.given);
            }
        }
        for cpu in app.running_cpus.iter() {
            let core = &mut map.cores[cpu as usize];
            core.running = with_app(core.running);
        }
    }
    let by_cpus = |block: &Block, cpus: &CpuSet| format!(" {cpus} {}", block.kind);
    vec![
        map.numbered(),
        map.dense(2, by_cpus),
        map.dense(1, by_cpus),
        map.dense(1, |block, _| format!("{:2} {}", block.group, block.kind)),
    ]
}

impl CoreMap<'_> {
    /// Each CPU under its number, and with a name if there is room.
    fn numbered(&self) -> Lines {
        let label = |block: &Block| format!(" group {} {}", block.group, block.kind);
        let margin = widest(&self.blocks, |block| width_of(label(block).trim_end())) + 2;
        let room = self.width.saturating_sub(margin);
        let pitch = room / widest(&self.blocks, |block| block.cpus.len());
        let pitch = pitch.clamp(*NUMBERED.start(), *NUMBERED.end());
        let mut lines = Lines::new();
        for block in &self.blocks {
            let mut label = label(block);
            let across = evenly(block.cpus.len(), room / pitch);
            for cpus in Vec::from_iter(block.cpus.iter()).chunks(across) {
                let numbers = String::from_iter(cpus.iter().map(|cpu| format!("{cpu:<pitch$}")));
                lines.push(faint(" ".repeat(margin) + numbers.trim_end()).into());
                let mut line = Line::from(padded(std::mem::take(&mut label), margin));
                for &cpu in cpus {
                    line.spans.extend([self.cell(cpu, pitch - 1), " ".into()]);
                }
                lines.push(line);
            }
        }
        lines
    }

    /// Each CPU in `pitch` places, after the `label` of its row.
    fn dense(&self, pitch: usize, label: fn(&Block, &CpuSet) -> String) -> Lines {
        let max_margin = MAX_LABEL_WIDTH.min(self.width / 3);
        let room = self.width.saturating_sub(max_margin + 1) / pitch;
        // Rows of 16 or 32 are easier to count along than rows of 37.
        let across = 1 << room.max(1).ilog2();
        let mut rows = Vec::new();
        for block in &self.blocks {
            for cpus in Vec::from_iter(block.cpus.iter()).chunks(across) {
                let cpus = CpuSet::from_iter(cpus.iter().copied());
                rows.push((label(block, &cpus).trim_end().to_owned(), cpus));
            }
        }
        let margin = widest(&rows, |(label, _)| width_of(label)).min(max_margin);
        let tile = |(label, cpus): (String, CpuSet)| {
            let mut line = Line::from(faint(padded(label, margin) + " "));
            line.extend(cpus.iter().map(|cpu| self.cell(cpu, pitch)));
            line
        };
        flow(rows.into_iter().map(tile).collect(), self.width)
    }

    fn cell(&self, cpu: u32, width: usize) -> Span<'static> {
        let (ui, core) = (self.ui, self.cores[cpu as usize]);
        // A symbol, and the words after it if they all fit.
        let fit = |mut text: String, style: Style| {
            if width_of(&text) > width {
                text = text.chars().take(1).collect();
            }
            (text, style)
        };
        let (text, style) = match (core.given, core.running, core.reserved) {
            (Some((app, 1)), ..) => (ui.title(app, width), ui.style(app).reversed()),
            (_, Some((app, 1)), _) => {
                let mut title = ui.title(app, width);
                match ui.letter(app) {
                    '#' => title.replace_range(..1, "*"),
                    _ => title[..1].make_ascii_lowercase(),
                }
                (title, ui.style(app))
            }
            (_, Some((_, count)), _) => fit(format!("+ {count} running"), Style::new()),
            (Some((_, count)), ..) => fit(format!("= {count} share"), FAINT),
            (.., Some((app, 1))) => fit(format!("~ for {}", ui.letter(app)), ui.style(app)),
            (.., Some((_, count))) => fit(format!("~ for {count}"), FAINT),
            (.., None) => fit("· free".into(), FAINT),
        };
        Span::styled(padded(text, width), style)
    }
}

fn blocks(snapshot: &Snapshot) -> Vec<Block> {
    let (big, slow) = (&snapshot.big_cpus, &snapshot.slow_cpus);
    let is_hybrid = !big.is_empty() && snapshot.cpus.intersection(big) != snapshot.cpus;
    let kind_of = |cpu| match cpu {
        _ if !is_hybrid => "",
        _ if big.contains(cpu) => "big",
        _ if slow.contains(cpu) => "slow",
        _ => "small",
    };
    let blocks = snapshot.groups.iter().flat_map(|group| {
        ["", "big", "small", "slow"].map(|kind| Block {
            group: group.id,
            kind,
            cpus: CpuSet::from_iter(group.cpus.iter().filter(|&cpu| kind_of(cpu) == kind)),
        })
    });
    blocks.filter(|block| !block.cpus.is_empty()).collect()
}
