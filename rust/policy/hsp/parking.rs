// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Thread targets, so that a team as large as the machine does not crowd the other programs.

use crate::{prelude::*, seating::Contender};

/// Splits the CPUs that rigid applications leave among the malleable ones that are running. Each
/// keeps at least an even share of the machine. `contenders` are in order of application.
pub(super) fn set_targets(contenders: &[Contender<'_>], view: &View, plan: &mut Plan) -> Result {
    let (mut malleable, mut rigid_threads, mut running) = (List::new(), 0u32, 0u32);
    for peers in contenders.chunk_by(|one, other| one.application == other.application) {
        let steady = peers.iter().filter(|it| it.is_steady).count() as u32;
        let Some(app) = peers
            .first()
            .and_then(|it| view.application(it.application))
        else {
            continue;
        };
        if app.is_malleable() {
            malleable.push(app.id)?;
        } else if steady == 0 {
            continue;
        } else {
            rigid_threads = rigid_threads.saturating_add(steady);
        }
        running = running.saturating_add(1);
    }
    if running < 2 {
        return Ok(());
    }
    let (cpus, takers) = (view.cpus.count(), malleable.len() as u32);
    let least = even_share(cpus, running, running);
    for (index, &id) in (0..).zip(&malleable) {
        let share = even_share(cpus.saturating_sub(rigid_threads), takers, index);
        plan.set_thread_target(id, share.max(least))?;
    }
    Ok(())
}
