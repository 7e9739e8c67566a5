// SPDX-License-Identifier: GPL-2.0

//! The order in which the variants of a comparison or a benchmark run.

/// The repeat, the workload and the variant of each mix. A workload's variants run back
/// to back, forwards and backwards in turn, so that none always comes first.
pub fn schedule<V: Copy>(
    repeats: usize,
    workloads: usize,
    variants: &[V],
) -> Vec<(usize, usize, V)> {
    let mut mixes = Vec::new();
    for repeat in 0..repeats {
        for workload in 0..workloads {
            let start = mixes.len();
            mixes.extend(variants.iter().map(|&variant| (repeat, workload, variant)));
            if (repeat + workload) % 2 == 1 {
                mixes[start..].reverse();
            }
        }
    }
    mixes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workloads_variants_change_order_between_repeats() {
        let mut mixes = schedule(2, 2, &['a', 'b']);
        assert_eq!(mixes.len(), 8);
        mixes.retain(|&(_, workload, _)| workload == 0);
        assert_eq!(mixes, [(0, 0, 'a'), (0, 0, 'b'), (1, 0, 'b'), (1, 0, 'a')]);
    }
}
