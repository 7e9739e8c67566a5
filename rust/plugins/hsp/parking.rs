// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Thread targets, so that a team as large as the machine does not crowd the other programs.

use corral_algorithms::seating::Contender;
use corral_policy::prelude::*;

/// Splits the CPUs that rigid applications leave among the malleable ones that are running. Each
/// keeps at least an even share of the machine. All that one user has made count as one, and
/// split its part. `contenders` are in order of application.
pub(super) fn set_targets(contenders: &[Contender<'_>], view: &View, plan: &mut Plan) -> Result {
    let (mut running, mut rigid_threads) = (List::new(), 0u32);
    for peers in contenders.chunk_by(|one, other| one.application == other.application) {
        // Nobody parks for threads that yield, and Linux holds those back by itself.
        let mut peers = peers.iter().filter(|peer| !peer.yields);
        let steady = peers.clone().filter(|peer| peer.is_steady).count() as u32;
        let is_real_time = peers.clone().all(|peer| !peer.thread.movable);
        let Some(app) = peers.next().and_then(|it| view.application(it.application)) else {
            continue;
        };
        if app.is_malleable() && !is_real_time {
            running.push((app, true))?;
        } else if steady > 0 {
            running.push((app, false))?;
            rigid_threads = rigid_threads.saturating_add(steady);
        }
    }
    if running.len() < 2 {
        return Ok(());
    }

    running.sort_by_key(|(app, _)| (app.user, app.id));
    let parties =
        || running.chunk_by(|(one, _), (other, _)| one.user.is_some() && one.user == other.user);
    let takers = || parties().filter(|apps| apps.iter().any(|&(_, parks)| parks));
    let (cpus, all, taking) = (view.cpus.count(), parties().count(), takers().count());
    let least = |total, takers: usize| even_share(total, takers as u32, u32::MAX);
    let mut targets = List::new();
    for (index, apps) in (0..).zip(takers()) {
        let share = even_share(cpus.saturating_sub(rigid_threads), taking as u32, index);
        let malleable = || apps.iter().filter(|&&(_, parks)| parks);
        let (count, least) = (malleable().count(), least(least(cpus, all), apps.len()));
        for (index, (app, _)) in (0..).zip(malleable()) {
            targets.push((app.id, even_share(share, count as u32, index).max(least)))?;
        }
    }
    // A plan is quick to fill only in order of id.
    targets.sort_by_key(|&(id, _)| id);
    (targets.iter()).try_for_each(|&(id, threads)| plan.set_thread_target(id, threads))
}
