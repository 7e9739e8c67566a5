// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A job for `corral-jobs`, as a `cdylib`: counts the primes in a range such as `100..200`.

use corral_steal::prelude::*;

fn is_prime(number: usize) -> bool {
    // A panic in any task fails this job alone.
    assert!(number != 0, "0 is neither prime nor composite");
    number > 1 && (2..=number.isqrt()).all(|divisor| number % divisor != 0)
}

fn count(input: &str) -> Result<String, String> {
    let bounds = input.split_once("..");
    let range = bounds.and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    let range = range.ok_or("the input must be a range such as 100..200")?;
    let mut primes = 0;
    corral_steal::scope(|scope| {
        scope.spawn(|_| {
            primes = range
                .into_par_iter()
                .map(|number| usize::from(is_prime(number)))
                .sum()
        })
    });
    Ok(primes.to_string())
}

corral_steal::export_job!(count);
