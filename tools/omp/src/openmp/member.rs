// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A thread of a team of more than one, in a process that has a page.

use super::{dealer::Dealer, runtime::Runtime, shape::Shape};
use crate::{
    ledger,
    link::Link,
    parking::{Loop, Seat, Site},
    process::Process,
};
use std::ffi::c_int;

pub(crate) struct Member<'a> {
    pub(super) seat: Seat<'a, Link>,
    /// There is one if the user has asked for AID.
    pub(super) dealer: Option<Dealer<'a>>,
    pub(super) process: &'static Process,
    pub(super) runtime: &'static Runtime,
    /// The address of the region's body.
    pub(super) code: usize,
    /// There is one in an outermost region.
    pub(super) site: Option<&'static ledger::Site>,
    pub(super) number: u32,
    pub(super) team_size: u32,
    pub(super) level: c_int,
    /// False in a bound team, whose running threads could not move to the CPUs that it is given.
    pub(super) may_park: bool,
}

impl<'a> Member<'a> {
    /// False within a `target` region that runs on the host, whose loops are not the team's.
    pub(super) fn is_innermost(&self) -> bool {
        self.runtime.level() == self.level
    }

    /// Enters the team's next loop, and returns whether it is AID's. This never parks.
    pub(super) fn begin(&self, shape: &Shape) -> bool {
        let is_dealt = (self.dealer.as_ref()).is_some_and(|it| it.begin(shape, self.runtime));
        let can_adapt = self.may_park && (is_dealt || shape.can_adapt(self.runtime));
        self.seat.begin(can_adapt.then(|| Loop {
            site: Site::new(self.code, shape.range),
            ordered: shape.ordered,
        }));
        // An ordered loop cannot shrink once under way, which is too little to be called malleable.
        if can_adapt && !shape.ordered {
            self.claim();
            self.site.inspect(|site| site.note_parking());
        }
        is_dealt
    }

    /// Notes that the thread is in a loop that follows the target.
    pub(super) fn claim(&self) {
        self.process.raise_claim(self.team_size);
    }

    /// Whether its chunks should be counted.
    #[inline]
    pub(super) fn is_probed(&self) -> bool {
        (self.site).is_some_and(|site| self.process.estimator.progress.watches(site))
    }

    #[inline(never)]
    pub(super) fn count(&self, extent: u64) {
        self.process.estimator.progress.add(self.number, extent);
    }

    /// The dealer, if the caller's loop is AID's.
    #[inline]
    pub(super) fn dealer(&self) -> Option<&Dealer<'a>> {
        (self.dealer.as_ref()).filter(|dealer| dealer.is_in_loop() && self.is_innermost())
    }

    #[inline(never)]
    pub(super) fn await_turn(&self) {
        if self.is_innermost() {
            self.seat
                .await_turn(&|| self.dealer().into_iter().for_each(Dealer::park));
        }
    }

    #[inline(never)]
    pub(super) fn finish(&self) {
        if self.is_innermost() {
            self.dealer.iter().for_each(Dealer::finish);
            self.seat.finish();
        }
    }
}
