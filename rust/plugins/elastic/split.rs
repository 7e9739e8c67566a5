// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ways to divide the lent cores between the borrowers. Each has its own module, unless it
//! takes only a few lines here.

mod deadline;
mod drep;
mod scaf;

use crate::claim::{held, Claim, Holding};
use crate::{lend, Parameters};
use corral_algorithms::allocators::{self, equipartition, Share};
use corral_policy::{parameters::Value, prelude::*};
use deadline::Deadlines;
use scaf::Client;
use Split::{Deadline, Deq, Drep, Equal, Scaf};

/// The values of [`Parameters::split`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Split {
    /// All borrowers get the same.
    #[default]
    Equal,
    /// Those that scale better get more. A borrower that stops reporting counts as rigid.
    Scaf,
    /// Dynamic equipartitioning: none gets more than it desires, and the others get the same.
    Deq,
    /// Distributed random equipartitioning: each core chooses a borrower at random.
    Drep,
    /// Deadline demands are served first, and the other borrowers get the same.
    Deadline,
}

impl Split {
    /// Every split, in the order of the parameter's names.
    pub const ALL: [Self; 5] = [Equal, Scaf, Deq, Drep, Deadline];
}

impl Value for Split {
    const MAX: u64 = Self::Deadline as u64;

    fn from_value(value: u64) -> Self {
        Self::ALL.get(value as usize).copied().unwrap_or_default()
    }
}

/// The current split and its state. A decision calls the methods in the order in which they stand.
#[derive(Default)]
pub(crate) struct Splitter {
    split: Split,
    /// Empty unless the split is [`Split::Scaf`].
    clients: PerApplication<Client>,
    /// Empty unless the split is [`Split::Deadline`].
    deadlines: Deadlines,
    drep: allocators::Drep,
}

impl Splitter {
    /// Follows a change of the split, and reads the reports that SCAF goes by.
    pub(crate) fn observe(
        &mut self,
        view: &View,
        holdings: &PerApplication<Holding>,
        parameters: &Parameters,
    ) -> Result {
        if core::mem::replace(&mut self.split, parameters.split) != self.split {
            (self.clients, self.deadlines) = Default::default();
        }
        if self.split == Scaf {
            self.clients.refresh_awake(view)?;
            let silence_ns = parameters.silence_ms.saturating_mul(1_000_000);
            for app in view.awake_applications() {
                let before = holdings.get(app.id);
                let held = before.map_or(0, |before| (before.cpus | before.extra).count());
                let client = self.clients.entry(app.id)?;
                client.update(app, held, view.now_ns, silence_ns);
            }
        }
        Ok(())
    }

    /// Whether `app` counts as rigid because it has stopped reporting.
    pub(crate) fn is_silent(&self, app: &Application) -> bool {
        let client = self.clients.get(app.id);
        client.is_some_and(|client| client.is_silent)
    }

    /// Serves the claims that go before all others out of `free`, and moves them to the front.
    /// Returns how many they are.
    pub(crate) fn serve_first(
        &mut self,
        view: &View,
        claims: &mut List<Claim<'_>>,
        free: &mut CpuSet,
        budget: &mut Budget,
    ) -> Result<usize> {
        match self.split {
            Deadline => self.deadlines.serve(view, claims, free, budget),
            _ => Ok(0),
        }
    }

    /// Lends `free` by the shares of the split, and evenly if it has none.
    pub(crate) fn lend(
        &mut self,
        view: &View,
        claims: &mut [Claim<'_>],
        mut free: CpuSet,
        span_groups: bool,
        budget: &mut Budget,
    ) -> Result {
        if self.split == Scaf {
            scaf::grant_probe(claims);
        }
        let mut shares = match self.split {
            Scaf => scaf::shares(&self.clients, claims, free.count(), budget)?,
            Deq => deq_shares(claims, free.count())?,
            Drep => drep::shares(&mut self.drep, claims, free.count())?,
            Equal | Deadline => List::new(),
        };
        if !shares.is_empty() {
            let mut exchange = |claims: &mut [Claim<'_>]| {
                for (claim, share) in claims.iter_mut().zip(shares.iter_mut()) {
                    core::mem::swap(&mut claim.wanted, share);
                }
            };
            exchange(claims);
            lend::lend(view, claims, free, span_groups, budget)?;
            // Pins and groups can keep a claim from its share. The others get that.
            exchange(claims);
            free = free.without(held(claims));
        }
        lend::lend(view, claims, free, span_groups, budget)
    }

    /// Works out the answers to deadline demands, once all cores have been given out.
    pub(crate) fn answer(&mut self, claims: &[Claim<'_>]) -> Result {
        match self.split {
            Deadline => self.deadlines.answer(claims),
            _ => Ok(()),
        }
    }

    /// Adds what the split has to tell `app`, which is one of `borrowers`, to `plan`.
    pub(crate) fn publish(&self, app: &Application, borrowers: usize, plan: &mut Plan) -> Result {
        // A lone borrower gets all there is, whatever it would report.
        if self.split == Scaf && borrowers > 1 {
            plan.ask_for_efficiency(app.id)?;
        }
        let answer = self.deadlines.of(app).answer.filter(|_| app.is_malleable());
        answer.map_or(Ok(()), |answer| plan.answer(app.id, answer))
    }

    pub(crate) fn assess(&self, app: &Application) -> Assessment {
        match self.clients.get(app.id) {
            Some(client) => client.assess(),
            None => Assessment::of_class(self.deadlines.of(app).class()),
        }
    }
}

/// Under this split, [`crate::demand::max_cpus`] has limited each claim to its desire.
fn deq_shares(claims: &[Claim<'_>], cores: u32) -> Result<List<u32>> {
    let mut shares = List::collect(claims.iter().map(|claim| Share {
        max: claim.wanted,
        cores: 0,
    }))?;
    equipartition(&mut shares, cores)?;
    List::collect(shares.iter().map(|share| share.cores))
}
