// SPDX-License-Identifier: GPL-2.0

//! What Linux knows about Intel's models beyond CPUID; see `arch/x86/kernel/cpu/resctrl`.

use super::leaves::Leaves;
use corral_policy::Fixed;

const BROADWELL_X: u32 = 0x4f;
/// From stepping 5 on, this is Cascade Lake or Cooper Lake.
const SKYLAKE_X: u32 = 0x55;
/// Ice Lake; Sapphire, Emerald and Granite Rapids, and its D; Sierra and Clearwater Forest.
const SNC_MODELS: [u32; 7] = [0x6a, 0x8f, 0xcf, 0xad, 0xae, 0xaf, 0xdd];

/// Errata BDF102 and SKX99. Each row has a processor's RMIDs, the last one that counts traffic
/// correctly, and the factor for the others in millionths.
const CORRECTIONS: [(u32, u32, u64); 18] = [
    (24, 15, 969_650),
    (40, 31, 1_066_667),
    (48, 31, 969_650),
    (56, 47, 1_142_857),
    (72, 63, 1_185_115),
    (80, 63, 1_066_553),
    (88, 79, 1_454_545),
    (104, 95, 1_230_769),
    (112, 95, 1_142_857),
    (120, 95, 1_066_667),
    (136, 127, 1_254_863),
    (144, 127, 1_185_255),
    (160, 127, 1_066_667),
    (176, 159, 1_454_334),
    (192, 127, 969_744),
    (200, 191, 1_280_246),
    (208, 191, 1_230_921),
    (224, 191, 1_143_118),
];

/// The correction of a processor whose highest RMIDs miscount traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrafficCorrection {
    /// The last RMID that needs none.
    pub last_exact_rmid: u32,
    /// What the counts of the others have to be multiplied by.
    pub factor: Fixed,
}

impl Leaves<'_> {
    pub(super) fn allocation_erratum(&self) -> Option<&'static str> {
        (self.intel_model() == Some(SKYLAKE_X))
            .then_some("Linux turns it off for an erratum; booting with rdt=l3cat overrides that")
    }

    pub(super) fn monitoring_erratum(&self) -> Option<&'static str> {
        (self.intel_model() == Some(SKYLAKE_X) && self.stepping() <= 4).then_some(
            "Linux turns it off for an erratum; booting with rdt=cmt,mbmtotal overrides that",
        )
    }

    pub(super) fn traffic_correction(&self, rmids: u32) -> Option<TrafficCorrection> {
        let (BROADWELL_X | SKYLAKE_X) = self.intel_model()? else {
            return None;
        };
        let &(_, last_exact_rmid, millionths) = CORRECTIONS.iter().find(|row| row.0 == rmids)?;
        Some(TrafficCorrection {
            last_exact_rmid,
            factor: Fixed::ratio(millionths, 1_000_000),
        })
    }

    /// Whether Linux can have so many `nodes` of one L3 share the RMIDs.
    pub(super) fn can_share_rmids(&self, nodes: u32) -> bool {
        let has_snc = self
            .intel_model()
            .is_some_and(|model| SNC_MODELS.contains(&model));
        has_snc && matches!(nodes, 2..=4 | 6)
    }
}
