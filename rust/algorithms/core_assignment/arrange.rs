// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Gives candidates their tiers by rank, and moves as few of them as it can.

use super::{affinities::AffinityGroups, Candidate, Tier};
use corral_policy::prelude::*;

/// How many of the best challengers, and of the worst holders, one decision considers for swaps.
const SWAP_CANDIDATES: usize = 1024;

/// Fills each tier, fastest first. Then a challenger swaps with a holder of lower rank wherever
/// `beats(challenger, holder)`, or the holder alone yields. Leaves the candidates in order of
/// rising rank.
pub fn arrange(
    candidates: &mut List<Candidate<'_>>,
    view: &View,
    beats: &dyn Fn(&Candidate<'_>, &Candidate<'_>) -> bool,
    budget: &mut Budget,
) -> Result {
    arrange_team(candidates, view, None, beats, budget)
}

/// The same. With a `team_factor`, the candidates are a team that divides its work evenly and has
/// that speedup factor. If it has more threads than CPUs, the big cores then get more of them.
pub fn arrange_team(
    candidates: &mut List<Candidate<'_>>,
    view: &View,
    team_factor: Option<Fixed>,
    beats: &dyn Fn(&Candidate<'_>, &Candidate<'_>) -> bool,
    budget: &mut Budget,
) -> Result {
    budget.spend(candidates.len().saturating_mul(16))?;
    candidates.sort_by_key(|candidate| (!candidate.yields, candidate.rank, candidate.thread.id));
    for tier in [Tier::Big, Tier::Small] {
        let mut split = TierSplit::new(tier, candidates, view, team_factor)?;
        split.balance();
        split.swap(beats, budget)?;
    }
    Ok(())
}

/// What counts before rank when a tier has too many threads or too few.
#[derive(Clone, Copy, PartialEq)]
enum Stability {
    Transient,
    Steady,
    Held,
}

/// Divides the candidates that no faster tier holds between one tier and those below it.
struct TierSplit<'a, 'b> {
    tier: Tier,
    /// Those that could go either way, by rising rank, with their index in `pinned_room`.
    members: List<(&'b mut Candidate<'a>, Option<usize>)>,
    /// How many more threads the tier should hold. Negative if it holds too many.
    room: i32,
    /// The same for the members of each narrow affinity.
    pinned_room: List<i32>,
}

impl<'a, 'b> TierSplit<'a, 'b> {
    fn new(
        tier: Tier,
        candidates: &'b mut [Candidate<'a>],
        view: &View,
        team_factor: Option<Fixed>,
    ) -> Result<Self> {
        let mut members = List::new();
        let (mut narrow, mut stuck) = (AffinityGroups::default(), AffinityGroups::default());
        let (mut threads, mut inside) = (0u32, 0u32);
        for candidate in candidates.iter_mut().filter(|one| one.tier >= tier) {
            let (thread, is_inside) = (candidate.thread, candidate.tier == tier);
            threads = threads.saturating_add(1);
            inside = inside.saturating_add(is_inside.into());
            let is_narrow = thread.movable && thread.allowed != view.cpus;
            let is_member = candidate.tiers.straddles(tier);
            let affinities = if is_member { &mut narrow } else { &mut stuck };
            let mut affinity = None;
            if is_narrow {
                affinity = affinities.add(&thread.allowed, is_inside)?;
            }
            if is_member {
                members.push((candidate, affinity))?;
            }
        }

        // Linux keeps other threads off CPUs that pinned ones crowd, so those count for nothing.
        let mut cpus = tier.and_slower(view);
        let usual_load = Fixed::ratio(threads.into(), cpus.count().into()).max(Fixed::ONE);
        for pinned in &stuck.0 {
            if Fixed::ratio(pinned.threads.into(), pinned.cpus.count().into()) > usual_load {
                cpus = cpus.without(*pinned.cpus);
                threads = threads.saturating_sub(pinned.threads);
                inside = inside.saturating_sub(pinned.inside);
            }
        }
        let room = |threads, inside, cpus: &CpuSet| {
            (tier.capacity(threads, cpus, view, team_factor) as i32).saturating_sub_unsigned(inside)
        };
        let pinned_room =
            (narrow.0.iter()).map(|group| room(group.threads, group.inside, group.cpus));
        Ok(Self {
            tier,
            members,
            room: room(threads, inside, &cpus),
            pinned_room: List::collect(pinned_room)?,
        })
    }

    fn room_of(&self, affinity: Option<usize>) -> i32 {
        let room = affinity.and_then(|index| self.pinned_room.get(index));
        room.copied().unwrap_or(i32::MAX)
    }

    fn affinity_of(&self, member: usize) -> Option<usize> {
        self.members.get(member)?.1
    }

    fn is_inside(&self, member: usize) -> bool {
        (self.members.get(member)).is_some_and(|(one, _)| one.tier == self.tier)
    }

    fn has(&self, member: usize, stability: Stability) -> bool {
        let own = |(one, _): &(&mut Candidate<'_>, _)| match (one.is_held, one.is_steady) {
            (true, _) => Stability::Held,
            (_, true) => Stability::Steady,
            _ => Stability::Transient,
        };
        self.members.get(member).map(own) == Some(stability)
    }

    /// Takes `member` out if it is inside, and in if it is not.
    fn toggle(&mut self, member: usize) {
        let (tier, leaves) = (self.tier, self.is_inside(member));
        let freed = if leaves { 1 } else { -1 };
        self.room = self.room.saturating_add(freed);
        let affinity = self.affinity_of(member);
        if let Some(room) = affinity.and_then(|index| self.pinned_room.get_mut(index)) {
            *room = room.saturating_add(freed);
        }
        if let Some((candidate, _)) = self.members.get_mut(member) {
            let below = candidate.tiers.below(tier).unwrap_or(tier);
            candidate.tier = if leaves { below } else { tier };
        }
    }

    /// Sends the lowest away while there are too many, and fills idle cores with the highest.
    fn balance(&mut self) {
        let members = 0..self.members.len();
        for by_affinity in [true, false] {
            for stability in [Stability::Transient, Stability::Steady, Stability::Held] {
                for member in members.clone() {
                    let pinned_room = self.room_of(self.affinity_of(member));
                    let room = if by_affinity { pinned_room } else { self.room };
                    if room < 0 && self.is_inside(member) && self.has(member, stability) {
                        self.toggle(member);
                    }
                }
            }
        }
        for stability in [Stability::Steady, Stability::Held, Stability::Transient] {
            for member in members.clone().rev() {
                let room = self.room.min(self.room_of(self.affinity_of(member)));
                if room > 0 && !self.is_inside(member) && self.has(member, stability) {
                    self.toggle(member);
                }
            }
        }
    }

    fn swap(
        &mut self,
        beats: &dyn Fn(&Candidate<'_>, &Candidate<'_>) -> bool,
        budget: &mut Budget,
    ) -> Result {
        let (mut holders, mut challengers) = (List::new(), List::new());
        for (member, (candidate, _)) in self.members.iter().enumerate() {
            let is_inside = self.is_inside(member);
            if is_inside && !candidate.is_held && holders.len() < SWAP_CANDIDATES {
                holders.push(member)?;
            } else if !is_inside && !candidate.is_held && candidate.is_steady {
                challengers.push(member)?;
            }
        }
        for &challenger in challengers.iter().rev().take(SWAP_CANDIDATES) {
            budget.spend(holders.len())?;
            let mut lower = holders.iter().take_while(|&&holder| holder < challenger);
            let loser = lower.find(|&&holder| {
                let pair = self.members.get(challenger).zip(self.members.get(holder));
                pair.is_some_and(|((challenger, ours), (holder, theirs))| {
                    holder.tier == self.tier
                        && (ours == theirs || self.room_of(*ours) > 0)
                        && ((holder.yields && !challenger.yields) || beats(challenger, holder))
                })
            });
            if let Some(&holder) = loser {
                self.toggle(holder);
                self.toggle(challenger);
            }
        }
        Ok(())
    }
}
