// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Seats contenders by rank, and moves as few of them as it can.

use super::{Contender, Tier};
use crate::prelude::*;

/// How many of the best challengers, and of the worst holders, one decision considers for swaps.
const SWAP_CANDIDATES: usize = 1024;
/// How many different narrow affinities are told apart.
const MOST_QUOTAS: usize = 64;

/// Fills each tier, fastest first. Then a challenger swaps with a holder of lower rank wherever
/// `beats(challenger, holder)`. Leaves the contenders in order of rising rank.
pub(crate) fn arrange(
    contenders: &mut List<Contender<'_>>,
    view: &View,
    beats: &dyn Fn(&Contender<'_>, &Contender<'_>) -> bool,
    budget: &mut Budget,
) -> Result {
    budget.spend(contenders.len().saturating_mul(16))?;
    contenders.sort_by_key(|it| (it.rank, it.thread.id));
    for tier in [Tier::Big, Tier::Small] {
        let mut division = Division::new(tier, contenders, view)?;
        division.even_out();
        division.swap(beats, budget)?;
    }
    Ok(())
}

/// The seats that the threads of one affinity have left in a tier. Negative if they hold too many.
struct Quota<'a> {
    cpus: &'a CpuSet,
    threads: u32,
    room: i32,
}

/// Divides the contenders that no faster tier holds between one tier and those below it.
struct Division<'a, 'b> {
    tier: Tier,
    /// Those that could go either way, by rising rank, with the index of their quota.
    members: List<(&'b mut Contender<'a>, Option<usize>)>,
    room: i32,
    /// Only for affinities that leave out some CPU.
    quotas: List<Quota<'a>>,
}

impl<'a, 'b> Division<'a, 'b> {
    fn new(tier: Tier, contenders: &'b mut [Contender<'a>], view: &View) -> Result<Self> {
        let mut this = Self {
            tier,
            members: List::new(),
            room: 0,
            quotas: List::new(),
        };
        let mut threads = 0u32;
        for contender in contenders.iter_mut().filter(|it| it.tier >= tier) {
            threads = threads.saturating_add(1);
            let is_member = contender.reach.straddles(tier);
            let allowed = &contender.thread.allowed;
            let quota = match is_member && *allowed != view.cpus {
                true => this.join_quota(allowed)?,
                false => None,
            };
            if contender.tier == tier {
                this.add_room(quota, -1);
            }
            if is_member {
                this.members.push((contender, quota))?;
            }
        }
        let seats = |threads, cpus: &CpuSet| tier.seats(threads, cpus, view);
        this.room = (this.room).saturating_add_unsigned(seats(threads, &view.cpus));
        for quota in this.quotas.iter_mut() {
            quota.room = (quota.room).saturating_add_unsigned(seats(quota.threads, quota.cpus));
        }
        Ok(this)
    }

    fn join_quota(&mut self, cpus: &'a CpuSet) -> Result<Option<usize>> {
        let known = self.quotas.iter().position(|it| it.cpus == cpus);
        let index = known.unwrap_or(self.quotas.len());
        if known.is_none() && index < MOST_QUOTAS {
            let (threads, room) = (0, 0);
            self.quotas.push(Quota {
                cpus,
                threads,
                room,
            })?;
        }
        Ok(self.quotas.get_mut(index).map(|quota| {
            quota.threads = quota.threads.saturating_add(1);
            index
        }))
    }

    fn add_room(&mut self, quota: Option<usize>, seats: i32) {
        self.room = self.room.saturating_add(seats);
        if let Some(quota) = quota.and_then(|index| self.quotas.get_mut(index)) {
            quota.room = quota.room.saturating_add(seats);
        }
    }

    fn room_of(&self, quota: Option<usize>) -> i32 {
        let quota = quota.and_then(|index| self.quotas.get(index));
        quota.map_or(i32::MAX, |quota| quota.room)
    }

    fn quota_of(&self, member: usize) -> Option<usize> {
        self.members.get(member)?.1
    }

    fn is_inside(&self, member: usize) -> bool {
        (self.members.get(member)).is_some_and(|(it, _)| it.tier == self.tier)
    }

    /// Takes `member` out if it is inside, and in if it is not.
    fn toggle(&mut self, member: usize) {
        let (tier, leaves) = (self.tier, self.is_inside(member));
        self.add_room(self.quota_of(member), if leaves { 1 } else { -1 });
        if let Some((contender, _)) = self.members.get_mut(member) {
            let below = contender.reach.below(tier).filter(|_| leaves);
            contender.tier = below.unwrap_or(tier);
        }
    }

    /// Sends the lowest away while there are too many, and fills idle seats with the highest.
    fn even_out(&mut self) {
        let members = 0..self.members.len();
        for member in members.clone() {
            if self.is_inside(member) && self.room_of(self.quota_of(member)) < 0 {
                self.toggle(member);
            }
        }
        for member in members.clone() {
            if self.is_inside(member) && self.room < 0 {
                self.toggle(member);
            }
        }
        for member in members.rev() {
            if !self.is_inside(member) && self.room > 0 && self.room_of(self.quota_of(member)) > 0 {
                self.toggle(member);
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
                        && beats(challenger, holder)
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
