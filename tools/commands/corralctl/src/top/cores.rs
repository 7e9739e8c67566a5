// SPDX-License-Identifier: GPL-2.0

//! The cores by owner.

use super::{
    scene::Scene,
    text::{evenly, faint, flow, padded, width_of, Lines, FAINT},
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
const WIDEST_LABEL: usize = 21;

/// The CPUs of one kind in one group.
struct Block {
    group: u32,
    kind: &'static str,
    cpus: CpuSet,
}

#[derive(Clone, Copy, Default)]
enum Claim<'a> {
    #[default]
    Nobody,
    One(&'a Application),
    Several(usize),
}

impl<'a> Claim<'a> {
    fn add(&mut self, application: &'a Application) {
        *self = match *self {
            Self::Nobody => Self::One(application),
            Self::One(_) => Self::Several(2),
            Self::Several(count) => Self::Several(count + 1),
        };
    }
}

#[derive(Clone, Copy, Default)]
struct Core<'a> {
    given: Claim<'a>,
    /// Withheld from others for an application that may run anywhere.
    reserved: Claim<'a>,
    running: Claim<'a>,
}

pub(super) struct Cores<'a> {
    scene: &'a Scene<'a>,
    blocks: Vec<Block>,
    /// By the number of the CPU.
    cores: Vec<Core<'a>>,
}

impl<'a> Cores<'a> {
    pub(super) fn new(scene: &'a Scene<'a>) -> Self {
        let mut cores = vec![Core::default(); CpuSet::default().words().len() * 64];
        for application in &scene.snapshot.applications {
            for cpu in application.given_cpus().iter() {
                let core = &mut cores[cpu as usize];
                if application.is_only_reserving() {
                    core.reserved.add(application);
                } else {
                    core.given.add(application);
                }
            }
            for cpu in application.running_cpus.iter() {
                cores[cpu as usize].running.add(application);
            }
        }
        let blocks = blocks(scene.snapshot);
        Self {
            scene,
            blocks,
            cores,
        }
    }

    /// The same CPUs in ever fewer lines.
    pub(super) fn layouts(&self) -> Vec<Lines> {
        match self.blocks.is_empty() {
            true => vec![vec![faint(" None of Corral's CPUs is online.").into()]],
            false => vec![
                self.numbered(),
                self.dense(2, by_cpus),
                self.dense(1, by_cpus),
                self.dense(1, by_group),
            ],
        }
    }

    /// Each CPU under its number, and with a name if there is room.
    fn numbered(&self) -> Lines {
        let label = |block: &Block| format!(" group {} {}", block.group, block.kind);
        let margin = self.widest(|it| width_of(label(it).trim_end())) + 2;
        let room = self.scene.width.saturating_sub(margin);
        let pitch = room / self.widest(|it| it.cpus.len());
        let pitch = pitch.clamp(*NUMBERED.start(), *NUMBERED.end());
        let mut lines = Lines::new();
        for block in &self.blocks {
            let mut label = label(block);
            let across = evenly(block.cpus.len(), room / pitch);
            for cpus in Vec::from_iter(block.cpus.iter()).chunks(across) {
                let numbers = String::from_iter(cpus.iter().map(|cpu| format!("{cpu:<pitch$}")));
                lines.push(faint(" ".repeat(margin) + numbers.trim_end()).into());
                let mut line = Line::from(padded(&std::mem::take(&mut label), margin));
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
        let width = self.scene.width;
        let room = width.saturating_sub(WIDEST_LABEL.min(width / 3) + 1) / pitch;
        // Rows of 16 or 32 are easier to count along than rows of 37.
        let across = 1 << room.max(1).ilog2();
        let mut rows = Vec::new();
        for block in &self.blocks {
            for cpus in Vec::from_iter(block.cpus.iter()).chunks(across) {
                let cpus = CpuSet::from_iter(cpus.iter().copied());
                rows.push((label(block, &cpus).trim_end().to_owned(), cpus));
            }
        }
        let margin = rows.iter().map(|(label, _)| width_of(label)).max();
        let margin = margin.unwrap_or(0).min(WIDEST_LABEL.min(width / 3));
        let tile = |(label, cpus): &(String, CpuSet)| {
            let cells = cpus.iter().map(|cpu| self.cell(cpu, pitch));
            Line::from_iter(
                [faint(padded(label, margin) + " ")]
                    .into_iter()
                    .chain(cells),
            )
        };
        flow(rows.iter().map(tile).collect(), width)
    }

    fn widest(&self, measure: impl Fn(&Block) -> usize) -> usize {
        self.blocks.iter().map(measure).max().unwrap_or(1)
    }

    fn cell(&self, cpu: u32, width: usize) -> Span<'static> {
        let (
            scene,
            Core {
                given,
                reserved,
                running,
            },
        ) = (self.scene, self.cores[cpu as usize]);
        let worded = |symbol: &str, words: String| match width_of(&words) + 2 <= width {
            true => format!("{symbol} {words}"),
            false => symbol.into(),
        };
        let (text, style) = match (given, running) {
            (Claim::One(owner), _) => (scene.title(owner, width), scene.style(owner).reversed()),
            (_, Claim::One(guest)) => {
                let mut title = scene.title(guest, width);
                match title.starts_with('#') {
                    true => title.replace_range(..1, "*"),
                    false => title[..1].make_ascii_lowercase(),
                }
                (title, scene.style(guest))
            }
            (_, Claim::Several(count)) => (worded("+", format!("{count} running")), Style::new()),
            (Claim::Several(count), _) => (worded("=", format!("{count} share")), FAINT),
            (Claim::Nobody, _) => match reserved {
                Claim::Nobody => (worded("·", "free".into()), FAINT),
                Claim::One(app) => (
                    worded("~", format!("for {}", scene.letter(app))),
                    scene.style(app),
                ),
                Claim::Several(count) => (worded("~", format!("for {count}")), FAINT),
            },
        };
        Span::styled(padded(&text, width), style)
    }
}

fn by_cpus(block: &Block, cpus: &CpuSet) -> String {
    format!(" {cpus} {}", block.kind)
}

fn by_group(block: &Block, _: &CpuSet) -> String {
    format!("{:2} {}", block.group, block.kind)
}

fn blocks(snapshot: &Snapshot) -> Vec<Block> {
    // An old snapshot names no big CPUs.
    let (big, slow) = (&snapshot.big_cpus, &snapshot.slow_cpus);
    let is_hybrid = !big.is_empty() && snapshot.cpus.intersection(big) != snapshot.cpus;
    let kind_of = |cpu| match is_hybrid {
        false => "",
        true if big.contains(cpu) => "big",
        true if slow.contains(cpu) => "slow",
        true => "small",
    };
    let blocks = snapshot.groups.iter().flat_map(|group| {
        ["", "big", "small", "slow"].map(|kind| Block {
            group: group.id,
            kind,
            cpus: (group.cpus.iter().filter(|&cpu| kind_of(cpu) == kind)).collect(),
        })
    });
    blocks.filter(|block| !block.cpus.is_empty()).collect()
}
