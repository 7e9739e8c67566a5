// SPDX-License-Identifier: GPL-2.0

//! Draws samples as text: a row for each CPU, with time from left to right.

use super::sampler::Sample;

const MAX_COLUMNS: usize = 70;

/// Stand for the rigid program, the OpenMP program, both and neither.
pub const RIGID: char = '#';
pub const OPENMP: char = 'o';
pub const BOTH: char = 'X';
pub const IDLE: char = '.';

pub fn draw(samples: &[Sample], cpus: usize) -> String {
    let columns = samples.len().min(MAX_COLUMNS);
    let mut chart = String::new();
    for cpu in 0..cpus {
        chart += &format!("  CPU {cpu}  ");
        for column in 0..columns {
            let sample = &samples[column * samples.len() / columns];
            chart.push(match sample.cpus.each_ref().map(|on| on.contains(&cpu)) {
                [true, true] => BOTH,
                [true, false] => RIGID,
                [false, true] => OPENMP,
                [false, false] => IDLE,
            });
        }
        chart.push('\n');
    }
    let seconds = samples.last().map_or(0.0, |last| last.time.as_secs_f64());
    let width = columns.saturating_sub(3);
    chart + &format!("         0 {seconds:>width$.0}s\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    fn sample(seconds: u64, rigid: &[usize], openmp: &[usize]) -> Sample {
        Sample {
            time: Duration::from_secs(seconds),
            cpus: [rigid.into(), openmp.into()],
        }
    }

    #[test]
    fn a_column_shows_who_was_on_each_cpu() {
        let samples = [sample(1, &[0], &[1]), sample(2, &[0], &[0])];
        assert!(draw(&samples, 2).starts_with("  CPU 0  #X\n  CPU 1  o.\n"));
    }

    #[test]
    fn any_number_of_samples_fits_a_terminal() {
        for count in [0, 1, 1000] {
            let samples: Vec<_> = (0..count).map(|time| sample(time, &[], &[])).collect();
            assert!(draw(&samples, 1).lines().all(|line| line.len() <= 80));
        }
    }
}
