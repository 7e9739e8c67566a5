// SPDX-License-Identifier: GPL-2.0

//! Profiles, the programs that are made of them, and how far a thread has got in one.

use corral::policy::{parameters::parse_number, Fixed, List, Point, Profile};
use kernel::{
    prelude::*,
    sync::Arc,
    task::{Pid, Task},
};
use kernel_ext::task::{ProcessKey, TaskExt};

const NAME_BYTES: usize = 64;
const MOST_ENTRIES: usize = 4096;
/// Keeps the number of phases that one step of the model must cross small.
const SHORTEST_PHASE: u64 = 1_000_000;
/// Profiles have no curve of references. Even with noise, this many are more than the misses.
const REFERENCES_PER_WORST_MISS: Fixed = Fixed::ratio(5, 4);

/// Why a write was refused.
pub(crate) struct Refusal(pub(crate) Error, pub(crate) &'static str);

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into(), "the kernel could not do it")
    }
}

/// A stretch of a program in which it follows one profile.
pub(crate) struct Phase {
    pub(crate) profile: Arc<Profile>,
    pub(crate) best_ipc: Fixed,
    pub(crate) references_per_instruction: Fixed,
    /// `None` if it never ends.
    instructions: Option<u64>,
}

impl PartialEq for Phase {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.profile, &other.profile) && self.instructions == other.instructions
    }
}

/// Phases that follow each other in a cycle.
type Program = Arc<KVec<Phase>>;

/// Where one thread is in its program.
pub(crate) struct Progress {
    program: Program,
    index: usize,
    /// The instructions that it has retired in this phase.
    pub(crate) retired: u64,
    pub(crate) thread: Pid,
    pub(crate) process: ProcessKey,
    /// The cache on which it last ran.
    pub(crate) cache: Option<u32>,
}

impl Progress {
    fn new(program: Program, task: &Task) -> Self {
        Self {
            program,
            index: 0,
            retired: 0,
            thread: task.pid(),
            process: task.process(),
            cache: None,
        }
    }

    /// The start of the same program, for a new `task`.
    pub(crate) fn anew(&self, task: &Task) -> Self {
        Self::new(self.program.clone(), task)
    }

    pub(crate) fn phase(&self) -> Option<&Phase> {
        self.program.get(self.index)
    }

    /// The instructions until the phase ends, if it does.
    pub(crate) fn left(&self) -> Option<u64> {
        Some(self.phase()?.instructions?.saturating_sub(self.retired))
    }

    pub(crate) fn next_phase(&mut self) {
        self.index = (self.index + 1) % self.program.len().max(1);
        self.retired = 0;
    }
}

/// Keeps every distinct profile and program until the module goes. So no other reference to one
/// is ever the last, and hooks may drop theirs under a raw spinlock.
#[derive(Default)]
pub(crate) struct Library {
    /// The last with a name is the one that it stands for.
    profiles: KVec<(KVec<u8>, Arc<Profile>)>,
    programs: KVec<Program>,
}

impl Library {
    fn find(&self, name: &str) -> Option<&Arc<Profile>> {
        let mut newest_first = self.profiles.iter().rev();
        let (_, profile) = newest_first.find(|it| it.0.as_slice() == name.as_bytes())?;
        Some(profile)
    }

    /// Reads `NAME IPC,MISSES,MBPS...`, with a triple for each number of ways.
    pub(crate) fn define(&mut self, text: &str) -> Result<(), Refusal> {
        let mut words = text.split_ascii_whitespace();
        let name = (words
            .next()
            .filter(|it| it.len() <= NAME_BYTES && !it.contains(':')))
        .ok_or(Refusal(EINVAL, "a name has 1 to 64 bytes and no colon"))?;
        let mut points = List::new();
        for word in words {
            let malformed = "a point is IPC,MISSES_PER_KILOCYCLE,MBPS, as in 1.5,12,900";
            points.push(point(word).ok_or(Refusal(EINVAL, malformed))?)?;
        }
        if !points.iter().all(is_plausible) {
            let limits = "the limits are an IPC of 0.001 to 32, 1000 misses and 1000000 MB/s";
            return Err(Refusal(ERANGE, limits));
        }
        let profile = Profile::new(points.iter().copied()).map_err(|error| match error {
            corral::policy::Error::Other(reason) => Refusal(EINVAL, reason),
            _ => error.into(),
        })?;

        if (self.find(name)).is_some_and(|known| known.points().eq(profile.points())) {
            return Ok(());
        }
        let mut owned = KVec::new();
        owned.extend_from_slice(name.as_bytes(), GFP_KERNEL)?;
        keep(&mut self.profiles, (owned, Arc::new(profile, GFP_KERNEL)?))
    }

    /// Reads `NAME` or `NAME:INSTRUCTIONS...`, and starts that program for `task`.
    pub(crate) fn start(&mut self, text: &str, task: &Task) -> Result<Progress, Refusal> {
        let mut phases = KVec::new();
        for word in text.split_ascii_whitespace() {
            phases.push(self.phase(word)?, GFP_KERNEL)?;
        }
        if phases.is_empty() {
            return Err(Refusal(EINVAL, "name a profile"));
        }
        if (phases.iter().rev().skip(1)).any(|phase| phase.instructions.is_none()) {
            return Err(Refusal(EINVAL, "only the last phase may lack a length"));
        }
        if let Some(known) = self.programs.iter().find(|it| it[..] == phases[..]) {
            return Ok(Progress::new(known.clone(), task));
        }
        let program = Arc::new(phases, GFP_KERNEL)?;
        keep(&mut self.programs, program.clone())?;
        Ok(Progress::new(program, task))
    }

    fn phase(&self, word: &str) -> Result<Phase, Refusal> {
        let (name, instructions) = match word.split_once(':') {
            Some((name, length)) => {
                let length = parse_number(length).filter(|&it| it >= SHORTEST_PHASE);
                let reason = "a phase's length is a number of instructions, at least 1000000";
                (name, Some(length.ok_or(Refusal(EINVAL, reason))?))
            }
            None => (word, None),
        };
        let profile = (self.find(name)).ok_or(Refusal(ENOENT, "no profile has that name"))?;
        let most = |value: fn(Point) -> Fixed| profile.points().map(value).max();
        let misses = most(|it| it.misses_per_kilocycle / it.ipc / Fixed::whole(1000));
        Ok(Phase {
            profile: profile.clone(),
            best_ipc: most(|it| it.ipc).unwrap_or_default(),
            references_per_instruction: misses.unwrap_or_default() * REFERENCES_PER_WORST_MISS,
            instructions,
        })
    }
}

fn keep<T>(list: &mut KVec<T>, item: T) -> Result<(), Refusal> {
    if list.len() >= MOST_ENTRIES {
        return Err(Refusal(ENOSPC, "there are 4096 already; reload the module"));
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

fn decimal(text: &str) -> Option<Fixed> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let scale = 10u64.checked_pow(fraction.len().try_into().ok()?)?;
    Some(Fixed::ratio(parse_number(whole)?, 1) + Fixed::ratio(parse_number(fraction)?, scale))
}
