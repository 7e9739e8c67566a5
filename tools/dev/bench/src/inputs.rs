// SPDX-License-Identifier: GPL-2.0

//! The programs' inputs, made from fixed seeds.

use anyhow::{Context, Result};

/// The generator of all inputs. Unlike a library's, its sequence can never change.
pub struct SplitMix64(pub u64);

impl SplitMix64 {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.0;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((bits >> 32) * bound as u64) >> 32) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

/// Draws the sizes of one repeat's inputs.
///
/// Lockstep repeats with equal sizes would meet in the same phases, and their interval would
/// say nothing about other inputs.
pub struct Sizes {
    random: SplitMix64,
    percent: usize,
    is_lockstep: bool,
}

impl Sizes {
    /// `speed` multiplies every size.
    pub fn new(repeat: usize, speed: u64) -> Self {
        Self {
            random: SplitMix64(repeat as u64),
            percent: 100 * speed as usize,
            is_lockstep: speed == 1,
        }
    }

    /// Makes every size this percentage of what it would be.
    pub fn scaled(mut self, percent: usize) -> Self {
        self.percent = self.percent * percent / 100;
        self
    }

    /// A size within a tenth of `nominal`, times the speed.
    pub fn draw(&mut self, nominal: usize) -> usize {
        let per_mille = 900 + self.random.below(201);
        (nominal * per_mille * self.percent).div_ceil(1000 * 100)
    }

    /// The last arguments of a program of `workloads`: a drawn size and, in lockstep, the flag
    /// that makes its work cheap to emulate.
    pub fn draw_arguments(&mut self, nominal: usize) -> String {
        let flag = if self.is_lockstep { " --pause" } else { "" };
        format!("{}{flag}", self.draw(nominal))
    }
}

/// Moves into a new folder in the guest's memory, for inputs and outputs.
pub fn enter_scratch_folder() -> Result<()> {
    let folder = std::env::temp_dir().join(format!("corral-bench.{}", std::process::id()));
    std::fs::create_dir(&folder)
        .and_then(|()| std::env::set_current_dir(&folder))
        .with_context(|| format!("cannot create {}", folder.display()))
}

/// Lines of made-up words, some more common than others, which compress much as prose does.
pub fn text(bytes: usize) -> Vec<u8> {
    let mut random = SplitMix64(1);
    let mut words = vec![Vec::new(); 4096];
    for word in &mut words {
        let length = 2 + random.below(8);
        word.extend((0..length).map(|_| b'a' + random.below(26) as u8));
        word.push(if random.below(8) == 0 { b'\n' } else { b' ' });
    }
    let mut text = Vec::with_capacity(bytes + 16);
    while text.len() < bytes {
        let common = 1 + random.below(words.len());
        text.extend_from_slice(&words[random.below(common)]);
    }
    text.truncate(bytes);
    text
}

/// Coloured noise as a PPM image.
pub fn image(width: usize, height: usize) -> Vec<u8> {
    let mut random = SplitMix64(2);
    let mut image = format!("P6\n{width} {height}\n255\n").into_bytes();
    image.extend((0..3 * width * height).map(|_| random.below(256) as u8));
    image
}

/// Related strands of DNA in FASTA format: each is an earlier one with a tenth of its bases redrawn.
pub fn strands(count: usize, length: usize) -> Vec<u8> {
    let mut random = SplitMix64(3);
    let base = |random: &mut SplitMix64| b"ACGT"[random.below(4)];
    let mut strands = vec![Vec::from_iter((0..length).map(|_| base(&mut random)))];
    while strands.len() < count {
        let mut child = strands[random.below(strands.len())].clone();
        for _ in 0..length / 10 {
            child[random.below(length)] = base(&mut random);
        }
        strands.push(child);
    }
    let record = |(index, strand)| [format!(">s{index}\n").into(), strand, "\n".into()].concat();
    strands.into_iter().enumerate().flat_map(record).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_depend_on_the_repeat_and_the_speed_alone() {
        let sizes = |repeat, speed| {
            let mut sizes = Sizes::new(repeat, speed);
            [1000; 20].map(|nominal| sizes.draw(nominal))
        };
        assert!(sizes(0, 1).iter().all(|size| (900..=1100).contains(size)));
        assert_ne!(sizes(0, 1), sizes(1, 1));
        assert_eq!(sizes(1, 16), sizes(1, 1).map(|size| 16 * size));
    }

    #[test]
    fn a_scale_multiplies_the_speed() {
        let size = |speed, percent| Sizes::new(0, speed).scaled(percent).draw(1000);
        assert_eq!(size(16, 50), size(8, 100));
    }

    #[test]
    fn a_short_text_is_the_start_of_a_long_one() {
        assert_eq!(text(1000), text(5000)[..1000]);
    }
}
