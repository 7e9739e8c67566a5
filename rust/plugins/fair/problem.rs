// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Translates between mappings and leases, which a plan is made of, and the search's layouts.

use super::{
    arrangement::{Arrangement, Room, Seat},
    search::Layout,
};
use core::iter;
use corral_algorithms::{
    learn::Program,
    lease::{self, Lease},
    placement::{Hold, Mapping, Share},
    Partition,
};
use corral_policy::{Allotment, Fixed, List, Result};

/// The programs and caches that a search is about.
pub(super) struct Problem<'a> {
    pub(super) programs: &'a [Program<'a>],
    pub(super) rooms: &'a [Room<'a>],
    /// The caches that threads may enter and leave, in order.
    pub(super) stable: &'a [usize],
}

impl<'a> Problem<'a> {
    /// The layout of `mapping` under `leases`. A cache for which there are none, or none that may
    /// still be used, is left undivided.
    pub(super) fn layout(&self, mapping: &Mapping<'_>, leases: &[Lease]) -> Result<Layout<'a>> {
        let mut layout = Layout(List::new());
        for (room, shares) in iter::zip(self.rooms, &mapping.shares()?) {
            let mut arrangement = self.arrange(room, shares, leases)?;
            if !arrangement.predict() {
                arrangement = self.arrange(room, shares, &[])?;
                arrangement.predict();
            }
            layout.0.push(arrangement)?;
        }
        Ok(layout)
    }

    fn arrange(
        &self,
        room: &'a Room<'a>,
        shares: &[Share<'_>],
        leases: &[Lease],
    ) -> Result<Arrangement<'a>> {
        let mut arrangement = Arrangement::new(room);
        for share @ &Share { worker, threads } in shares {
            let Some(program) = self.programs.get(worker.program) else {
                continue;
            };
            let seat = Seat {
                program: worker.program,
                profile: program.profile,
                weight: Fixed::ratio(threads.into(), worker.team.into()),
                origin: worker.origin,
                movable: self.is_movable(share),
                cluster: 0,
            };
            let held = lease::find(leases, worker.app, room.site).map(|it| it.allotment);
            arrangement.admit(seat, threads, held.unwrap_or(room.cache.all_ways().into()))?;
        }
        arrangement.bequeath(
            arrangement
                .tenants
                .first()
                .map_or(0, |it| it.profile.cluster),
        );
        Ok(arrangement)
    }

    /// The search moves only whole applications. Splitting them is left to Divide&Content.
    pub(super) fn is_movable(&self, Share { worker, threads }: &Share<'_>) -> bool {
        *threads == worker.team
            && worker.hold == Hold::Free
            && self.stable.binary_search(&worker.site).is_ok()
    }

    /// Moves the workers to where `layout`, which was found from `mapping`, has them. Returns its
    /// leases.
    pub(super) fn adopt(
        &self,
        layout: &Layout<'_>,
        mapping: &mut Mapping<'_>,
    ) -> Result<List<Lease>> {
        let mut leases = List::new();
        for Arrangement {
            room,
            tenants,
            ways,
            ..
        } in &layout.0
        {
            let partition = Partition {
                ways: List::collect(ways.iter().map(|&it| it.into()))?,
                clusters: List::collect(tenants.iter().map(|it| it.profile.cluster))?,
            };
            let masks = partition.masks(tenants.iter().map(|it| it.profile.profile), room.cache)?;
            for (tenant, &ways) in iter::zip(tenants, &masks) {
                let Seat {
                    program, movable, ..
                } = tenant.profile;
                if movable {
                    mapping.team_mut(program).for_each(|it| it.site = room.site);
                }
                if let Some(program) = self.programs.get(program) {
                    leases.push(Lease {
                        app: program.busy.app.id,
                        site: room.site,
                        allotment: Allotment {
                            ways,
                            ..tenant.allotment
                        },
                    })?;
                }
            }
        }
        leases.sort_by_key(Lease::key);
        Ok(leases)
    }
}
