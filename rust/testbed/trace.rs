// SPDX-License-Identifier: GPL-2.0

//! Programs that are given by their speedup factors, and what they make a core count.
//!
//! The relation between a factor and the counts is invented; `Documentation/develop/testbed.rst` has it.

use crate::{
    cache::split_mix,
    cpu::Events,
    program::{decimal, ErrorMsg},
    spec::Kind,
};
use corral::policy::{parameters::parse_number, Fixed};
use kernel::prelude::*;

const SLOW_IPC: Fixed = Fixed::ratio(7, 10);
/// How far the factor that an event follows deviates, for a program and again for each window.
const DEVIATION: Fixed = Fixed::ratio(12, 100);
/// How far a program's loads and branches are from those of others with its factor.
const PROGRAM_VARIATION: Fixed = Fixed::ratio(1, 5);

/// A stretch of a program with one speedup factor.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Window {
    factor: Fixed,
    pub(crate) class: u8,
    /// The seeds of the deviations of the whole program, and of this window alone.
    seeds: [u64; 2],
}

/// A number between -1 and 1.
fn draw(state: &mut u64) -> Fixed {
    Fixed::ratio(split_mix(state) >> 48, 1 << 15) - Fixed::ONE
}

impl Window {
    /// Reads `FACTOR` or `FACTOR,CLASS`, as the window number `index` of the program `name`.
    pub(crate) fn parse(word: &str, name: &str, index: usize) -> Result<Self, ErrorMsg> {
        let (factor, class) = word.split_once(',').unwrap_or((word, "0"));
        let (Some(factor), Some(class)) = (decimal(factor), parse_number(class)) else {
            let malformed = "a window is FACTOR or FACTOR,CLASS, as in 1.97,1";
            return Err(ErrorMsg(EINVAL, malformed));
        };
        if !(Fixed::ratio(1, 16)..=Fixed::whole(16)).contains(&factor) || class > 3 {
            let limits = "the limits are a factor of 0.0625 to 16, and a class of 0 to 3";
            return Err(ErrorMsg(ERANGE, limits));
        }
        let program = name
            .bytes()
            .fold(0, |hash, byte| split_mix(&mut (hash ^ u64::from(byte))));
        Ok(Self {
            factor,
            class: class as u8,
            seeds: [program, split_mix(&mut (program ^ index as u64))],
        })
    }

    /// What a core of that `kind` counts in so many `cycles`.
    pub(crate) fn counts(&self, kind: Kind, cycles: Fixed) -> Events<Fixed> {
        let (ipc, slots) = match kind {
            Kind::Big => (self.factor, 6),
            Kind::Small => (Fixed::ONE, 5),
            Kind::Slow => (SLOW_IPC, 5),
        };
        let (instructions, slots) = (cycles * ipc, cycles * Fixed::whole(slots));
        let factor = self.factor.max(Fixed::ONE).min(Fixed::whole(4));
        let [mut program, mut window] = self.seeds;
        let [loads, branches] =
            [(); 2].map(|()| Fixed::ONE + PROGRAM_VARIATION * draw(&mut program));
        let mut noisy =
            || factor * (Fixed::ONE + DEVIATION * (draw(&mut program) + draw(&mut window)));
        let references = instructions * Fixed::ratio(2, 100) / noisy() / factor;
        Events {
            instructions,
            cycles,
            references,
            misses: references * Fixed::ratio(3, 10) / noisy(),
            loads: instructions * Fixed::ratio(15, 100) * loads * factor,
            branches: instructions * Fixed::ratio(3, 10) * branches / factor,
            branch_misses: instructions * Fixed::ratio(8, 1000) / noisy(),
            frontend_stalls: slots * Fixed::ratio(4, 100) * noisy(),
            backend_stalls: slots * Fixed::ratio(1, 2) / noisy(),
        }
    }
}
