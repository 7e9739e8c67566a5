// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Seats contenders by rank, and moves as few of them as it can.

use super::{pins::Pins, Contender, Tier};
use corral_policy::prelude::*;

/// How many of the best challengers, and of the worst holders, one decision considers for swaps.
const SWAP_CANDIDATES: usize = 1024;

/// Fills each tier, fastest first. Then a challenger swaps with a holder of lower rank wherever
/// `beats(challenger, holder)`, or the holder alone yields. Leaves the contenders in order of rising rank.
pub fn arrange(
    contenders: &mut List<Contender<'_>>,
    view: &View,
    beats: &dyn Fn(&Contender<'_>, &Contender<'_>) -> bool,
    budget: &mut Budget,
) -> Result {
    budget.spend(contenders.len().saturating_mul(16))?;
    contenders.sort_by_key(|contender| (!contender.yields, contender.rank, contender.thread.id));
    for tier in [Tier::Big, Tier::Small] {
        let mut division = Division::new(tier, contenders, view)?;
        division.even_out();
        division.swap(beats, budget)?;
    }
    Ok(())
}

/// What counts before rank when a tier has too many threads or too few.
#[derive(Clone, Copy)]
enum Standing {
    Passing,
    Steady,
    Held,
}

/// Divides the contenders that no faster tier holds between one tier and those below it.
struct Division<'a, 'b> {
    tier: Tier,
    /// Those that could go either way, by rising rank, with the index of their quota.
    members: List<(&'b mut Contender<'a>, Option<usize>)>,
    room: i32,
    /// The seats left to the members of each narrow affinity. Negative if they hold too many.
    quotas: List<i32>,
}

impl<'a, 'b> Division<'a, 'b> {
    fn new(tier: Tier, contenders: &'b mut [Contender<'a>], view: &View) -> Result<Self> {
        let (mut members, mut narrow, mut stuck) = (List::new(), Pins::default(), Pins::default());
        let (mut threads, mut inside) = (0u32, 0u32);
        for contender in contenders.iter_mut().filter(|it| it.tier >= tier) {
            let (thread, is_inside) = (contender.thread, contender.tier == tier);
            threads = threads.saturating_add(1);
            inside = inside.saturating_add(is_inside.into());
            let is_narrow = thread.movable && thread.allowed != view.cpus;
            let is_member = contender.reach.straddles(tier);
            let pins = if is_member { &mut narrow } else { &mut stuck };
            let quota = match is_narrow {
                true => pins.add(&thread.allowed, is_inside)?,
                false => None,
            };
            if is_member {
                members.push((contender, quota))?;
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
            (tier.seats(threads, cpus, view) as i32).saturating_sub_unsigned(inside)
        };
        let quotas = narrow
            .0
            .iter()
            .map(|it| room(it.threads, it.inside, it.cpus));
        Ok(Self {
            tier,
            members,
            room: room(threads, inside, &cpus),
            quotas: List::collect(quotas)?,
        })
    }

    fn room_of(&self, quota: Option<usize>) -> i32 {
        let room = quota.and_then(|index| self.quotas.get(index));
        room.copied().unwrap_or(i32::MAX)
    }

    fn quota_of(&self, member: usize) -> Option<usize> {
        self.members.get(member)?.1
    }

    fn is_inside(&self, member: usize) -> bool {
        (self.members.get(member)).is_some_and(|(it, _)| it.tier == self.tier)
    }

    fn has(&self, member: usize, standing: Standing) -> bool {
        self.members
            .get(member)
            .is_some_and(|(it, _)| match standing {
                Standing::Passing => !it.is_held && !it.is_steady,
                Standing::Steady => !it.is_held && it.is_steady,
                Standing::Held => it.is_held,
            })
    }

    /// Takes `member` out if it is inside, and in if it is not.
    fn toggle(&mut self, member: usize) {
        let (tier, leaves) = (self.tier, self.is_inside(member));
        let freed = if leaves { 1 } else { -1 };
        self.room = self.room.saturating_add(freed);
        if let Some(room) = self.quota_of(member).and_then(|it| self.quotas.get_mut(it)) {
            *room = room.saturating_add(freed);
        }
        if let Some((contender, _)) = self.members.get_mut(member) {
            let below = contender.reach.below(tier).filter(|_| leaves);
            contender.tier = below.unwrap_or(tier);
        }
    }

    /// Sends the lowest away while there are too many, and fills idle seats with the highest.
    fn even_out(&mut self) {
        let members = 0..self.members.len();
        for for_quota in [true, false] {
            for standing in [Standing::Passing, Standing::Steady, Standing::Held] {
                for member in members.clone() {
                    let room = match for_quota {
                        true => self.room_of(self.quota_of(member)),
                        false => self.room,
                    };
                    if room < 0 && self.is_inside(member) && self.has(member, standing) {
                        self.toggle(member);
                    }
                }
            }
        }
        for standing in [Standing::Steady, Standing::Held, Standing::Passing] {
            for member in members.clone().rev() {
                let room = self.room.min(self.room_of(self.quota_of(member)));
                if room > 0 && !self.is_inside(member) && self.has(member, standing) {
                    self.toggle(member);
                }
            }
        }
    }

    fn swap(
        &mut self,
        beats: &dyn Fn(&Contender<'_>, &Contender<'_>) -> bool,
        budget: &mut Budget,
    ) -> Result {
        let (mut holders, mut challengers) = (List::new(), List::new());
        for (member, (contender, _)) in self.members.iter().enumerate() {
            match self.is_inside(member) {
                _ if contender.is_held => {}
                true if holders.len() < SWAP_CANDIDATES => holders.push(member)?,
                false if contender.is_steady => challengers.push(member)?,
                _ => {}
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
