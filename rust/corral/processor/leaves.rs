// SPDX-License-Identifier: GPL-2.0

//! What all decoders of CPUID share.

pub(super) const EXTENDED: u32 = 0x8000_0000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vendor {
    Intel,
    Amd,
    Hygon,
}

/// The generations of AMD's cores whose events differ.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Zen {
    Two,
    Three,
    Four,
    FiveOrLater,
}

pub(super) struct Leaves<'a> {
    cpuid: &'a dyn Fn(u32, u32) -> [u32; 4],
    pub(super) vendor: Vendor,
}

pub(super) fn bit(word: u32, number: u32) -> bool {
    word >> number & 1 != 0
}

impl<'a> Leaves<'a> {
    pub(super) fn new(cpuid: &'a dyn Fn(u32, u32) -> [u32; 4]) -> Self {
        let vendor = match &cpuid(0, 0)[1].to_le_bytes() {
            b"Auth" => Vendor::Amd,
            b"Hygo" => Vendor::Hygon,
            _ => Vendor::Intel,
        };
        Self { cpuid, vendor }
    }

    /// Beyond its last leaf, a processor may answer with another's words.
    pub(super) fn get(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        if leaf > (self.cpuid)(leaf & EXTENDED, 0)[0] {
            return [0; 4];
        }
        (self.cpuid)(leaf, subleaf)
    }

    fn family_and_model(&self) -> (u32, u32) {
        let [signature, ..] = self.get(1, 0);
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        (family, (signature >> 4 & 0xf) | (signature >> 12 & 0xf0))
    }

    pub(super) fn stepping(&self) -> u32 {
        self.get(1, 0)[0] & 0xf
    }

    /// The model number of an Intel processor of family 6.
    pub(super) fn intel_model(&self) -> Option<u32> {
        let (family, model) = self.family_and_model();
        (self.vendor == Vendor::Intel && family == 6).then_some(model)
    }

    /// `None` for Zen 1, for earlier cores and for other vendors.
    pub(super) fn zen(&self) -> Option<Zen> {
        match (self.vendor, self.family_and_model()) {
            (Vendor::Amd, (0x17, 0x30..=0x4f | 0x60..)) => Some(Zen::Two),
            (Vendor::Amd, (0x19, 0..=0xf | 0x20..=0x5f)) => Some(Zen::Three),
            (Vendor::Amd, (0x19, _)) => Some(Zen::Four),
            (Vendor::Amd, (0x1a.., _)) => Some(Zen::FiveOrLater),
            _ => None,
        }
    }

    pub(super) fn l3_bytes(&self) -> Option<u64> {
        self.cache(3).map(|(bytes, _)| bytes)
    }

    /// One CPU's part of its L2.
    pub(super) fn private_bytes(&self) -> Option<u64> {
        self.cache(2)
            .and_then(|(bytes, cpus)| bytes.checked_div(cpus))
    }

    /// The size of the cache at `level`, and the most CPUs that share it.
    fn cache(&self, level: u32) -> Option<(u64, u64)> {
        let leaf = match self.vendor {
            Vendor::Intel => 4,
            _ => EXTENDED + 0x1d,
        };
        let caches = (0..8).map(|index| self.get(leaf, index));
        let mut caches = caches.take_while(|[eax, ..]| eax & 0x1f != 0);
        let [eax, ebx, sets, _] = caches.find(|[eax, ..]| eax >> 5 & 7 == level)?;
        let factors = [ebx >> 22, ebx >> 12 & 0x3ff, ebx & 0xfff, sets];
        let factors = factors.map(|less_one| u64::from(less_one) + 1);
        let bytes = factors.into_iter().try_fold(1, u64::checked_mul)?;
        Some((bytes, u64::from(eax >> 14 & 0xfff) + 1))
    }
}
