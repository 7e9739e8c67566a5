// SPDX-License-Identifier: GPL-2.0

//! The profiles and traces that have a name, and the programs that are made of them.

use crate::{
    program::{decimal, Cached, ErrorMsg, Phase, Program, Progress, Work},
    trace::Window,
};
use corral::policy::{parameters::parse_number, Fixed, List, Point, Profile};
use corral_algorithms::contention::references_per_instruction;
use kernel::{prelude::*, sync::Arc, task::Task};

const MAX_NAME_BYTES: usize = 64;
const MAX_ENTRIES: usize = 4096;
const MAX_PHASES: usize = 65_536;
const TOO_LONG: ErrorMsg = ErrorMsg(E2BIG, "a trace or program has at most 65536 phases");
/// Keeps the number of phases that one step of the model must cross small.
const MIN_PHASE_INSTRUCTIONS: u64 = 1_000_000;

struct Trace {
    name: KVec<u8>,
    /// The length of each window.
    instructions: u64,
    windows: KVVec<Window>,
}

/// Keeps every distinct profile and program until the module goes. So no other reference to one
/// is ever the last, and hooks may drop theirs under a raw spinlock.
#[derive(Default)]
pub(crate) struct Library {
    /// A name stands for the last profile that has it.
    profiles: KVec<(KVec<u8>, Arc<Profile>)>,
    /// A trace hides a profile of the same name.
    traces: KVec<Trace>,
    programs: KVec<Program>,
}

impl Library {
    fn find(&self, name: &str) -> Option<&Arc<Profile>> {
        let mut newest_first = self.profiles.iter().rev();
        let (_, profile) = newest_first.find(|(known, _)| known.as_slice() == name.as_bytes())?;
        Some(profile)
    }

    /// Reads `NAME IPC,MISSES,MBPS...`, with a triple for each number of ways.
    pub(crate) fn define(&mut self, text: &str) -> Result<(), ErrorMsg> {
        let mut words = text.split_ascii_whitespace();
        let name = checked_name(words.next())?;
        let mut points = List::new();
        for word in words {
            let malformed = "a point is IPC,MISSES_PER_KILOCYCLE,MBPS, as in 1.5,12,900";
            points.push(point(word).ok_or(ErrorMsg(EINVAL, malformed))?)?;
        }
        if !points.iter().all(is_plausible) {
            let limits = "the limits are an IPC of 0.001 to 32, 1000 misses and 1000000 MB/s";
            return Err(ErrorMsg(ERANGE, limits));
        }
        let profile = Profile::new(points.iter().copied()).map_err(|error| match error {
            corral::policy::Error::Other(reason) => ErrorMsg(EINVAL, reason),
            _ => error.into(),
        })?;

        self.traces
            .retain(|trace| trace.name.as_slice() != name.as_bytes());
        if self
            .find(name)
            .is_some_and(|known| known.points().eq(profile.points()))
        {
            return Ok(());
        }
        push_limited(
            &mut self.profiles,
            (owned(name)?, Arc::new(profile, GFP_KERNEL)?),
        )
    }

    fn position_of_trace(&self, name: &str) -> Option<usize> {
        self.traces
            .iter()
            .position(|trace| trace.name.as_slice() == name.as_bytes())
    }

    /// Reads `NAME INSTRUCTIONS WINDOW...`, or `NAME + WINDOW...` to lengthen a trace.
    pub(crate) fn trace(&mut self, text: &str) -> Result<(), ErrorMsg> {
        let mut words = text.split_ascii_whitespace();
        let name = checked_name(words.next())?;
        let known = self.position_of_trace(name);
        let mut windows = KVVec::new();
        let instructions = match words.next().unwrap_or_default() {
            "+" => {
                let start = known.and_then(|index| self.traces.get(index));
                let start = start.ok_or(ErrorMsg(ENOENT, "no trace has that name"))?;
                windows.extend_from_slice(&start.windows, GFP_KERNEL)?;
                start.instructions
            }
            word => length(word)?,
        };
        for word in words {
            windows.push(Window::parse(word, name, windows.len())?, GFP_KERNEL)?;
        }
        match windows.len() {
            0 => return Err(ErrorMsg(EINVAL, "a trace needs a window")),
            1..=MAX_PHASES => {}
            _ => return Err(TOO_LONG),
        }
        let trace = Trace {
            name: owned(name)?,
            instructions,
            windows,
        };
        match known.and_then(|index| self.traces.get_mut(index)) {
            Some(known) => *known = trace,
            None => push_limited(&mut self.traces, trace)?,
        }
        Ok(())
    }

    /// Reads `NAME` or `NAME:INSTRUCTIONS...`, and starts that program for `task`.
    pub(crate) fn start(&mut self, text: &str, task: &Task) -> Result<Progress, ErrorMsg> {
        let mut phases = KVVec::new();
        for word in text.split_ascii_whitespace() {
            self.add_phases(word, &mut phases)?;
            if phases.len() > MAX_PHASES {
                return Err(TOO_LONG);
            }
        }
        if phases.is_empty() {
            return Err(ErrorMsg(EINVAL, "name a profile or a trace"));
        }
        let mut before_last = phases.iter().rev().skip(1);
        if before_last.any(|phase| phase.instructions.is_none()) {
            return Err(ErrorMsg(EINVAL, "only the last phase may lack a length"));
        }
        if let Some(known) = self
            .programs
            .iter()
            .find(|program| program[..] == phases[..])
        {
            return Ok(Progress::new(known.clone(), task));
        }
        let program = Arc::new(phases, GFP_KERNEL)?;
        push_limited(&mut self.programs, program.clone())?;
        Ok(Progress::new(program, task))
    }

    fn add_phases(&self, word: &str, phases: &mut KVVec<Phase>) -> Result<(), ErrorMsg> {
        let (name, instructions) = match word.split_once(':') {
            Some((name, number)) => (name, Some(length(number)?)),
            None => (word, None),
        };
        if let Some(trace) = self
            .position_of_trace(name)
            .and_then(|index| self.traces.get(index))
        {
            let instructions = instructions.or(Some(trace.instructions));
            for work in trace.windows.iter().copied().map(Work::Traced) {
                phases.push(Phase { work, instructions }, GFP_KERNEL)?;
            }
            return Ok(());
        }
        let unknown = ErrorMsg(ENOENT, "no profile has that name, and no trace");
        let profile = self.find(name).ok_or(unknown)?;
        let work = Work::Cached(Cached {
            profile: profile.clone(),
            best_ipc: profile
                .points()
                .map(|point| point.ipc)
                .max()
                .unwrap_or_default(),
            references_per_instruction: references_per_instruction(profile),
        });
        Ok(phases.push(Phase { work, instructions }, GFP_KERNEL)?)
    }
}

fn checked_name(word: Option<&str>) -> Result<&str, ErrorMsg> {
    let name = word.filter(|name| name.len() <= MAX_NAME_BYTES && !name.contains(':'));
    name.ok_or(ErrorMsg(EINVAL, "a name has 1 to 64 bytes and no colon"))
}

fn owned(name: &str) -> Result<KVec<u8>> {
    let mut owned = KVec::new();
    owned.extend_from_slice(name.as_bytes(), GFP_KERNEL)?;
    Ok(owned)
}

fn length(word: &str) -> Result<u64, ErrorMsg> {
    let reason = "a phase's length is a number of instructions, at least 1000000";
    let length = parse_number(word).filter(|&length| length >= MIN_PHASE_INSTRUCTIONS);
    length.ok_or(ErrorMsg(EINVAL, reason))
}

fn push_limited<T>(list: &mut KVec<T>, item: T) -> Result<(), ErrorMsg> {
    if list.len() >= MAX_ENTRIES {
        return Err(ErrorMsg(
            ENOSPC,
            "there are 4096 already; reload the module",
        ));
    }
    Ok(list.push(item, GFP_KERNEL)?)
}

fn is_plausible(point: &Point) -> bool {
    (Fixed::ratio(1, 1000)..=Fixed::whole(32)).contains(&point.ipc)
        && point.misses_per_kilocycle <= Fixed::whole(1000)
        && point.bandwidth_mbps <= Fixed::whole(1_000_000)
}

fn point(word: &str) -> Option<Point> {
    let mut numbers = word.split(',').map(decimal);
    let point = Point {
        ipc: numbers.next()??,
        misses_per_kilocycle: numbers.next()??,
        bandwidth_mbps: numbers.next()??,
    };
    numbers.next().is_none().then_some(point)
}
