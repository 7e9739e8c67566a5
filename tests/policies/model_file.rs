// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The file of a speedup model.

use corral_algorithms::speedup::{Feature, Model, Regression, Step};
use corral_policy::{Fixed, TextFile};

/// Every release must read this, and write the same for it while the version is 1.
const VERSION_1: &str = "corral-speedup-model 1
big 1.3100
ipc 1.5000 0.3600
l3_miss_share 0.2500 -0.0125
small 1.6700
backend_stalls 2.0000 -0.3000
checksum 3880622289
";

fn parse_error(text: &str) -> String {
    assert!(Model::parse(text).is_err());
    Model::check(text).unwrap_err().to_string()
}

#[test]
fn version_1_is_read_whole_with_any_blanks() {
    let padded = VERSION_1.replace(' ', " \t").replace('\n', " \r\n\n");
    for text in [VERSION_1, VERSION_1.trim(), &padded] {
        let model = Model::parse(text).unwrap();
        assert_eq!(model.to_string(), VERSION_1);
        assert!((f64::from(model.big.steps[1].rise) + 0.0125).abs() < 1e-6);
    }
}

#[test]
fn any_changed_byte_and_any_cut_is_noticed() {
    for at in 0..VERSION_1.len() - 1 {
        assert!(Model::check(&VERSION_1[..at]).is_err(), "cut at {at}");
        let mut bytes = VERSION_1.as_bytes().to_vec();
        for other in (b'!'..=b'~').filter(|byte| *byte != VERSION_1.as_bytes()[at]) {
            bytes[at] = other;
            let text = std::str::from_utf8(&bytes).unwrap();
            assert!(Model::check(text).is_err(), "{text}");
        }
    }
}

#[test]
fn each_flaw_is_named_with_its_line() {
    let many = "ipc 1 1\n".repeat(Regression::MAX_STEPS) + "small";
    for (from, to, wanted) in [
        ("corral-speedup", "other", "line 1: a model starts with"),
        (
            "model 1",
            "model 2",
            "line 1: this Corral reads only version 1",
        ),
        ("big", "small", "line 2: expected big"),
        ("ipc", "mips", "line 3: there is no feature"),
        ("1.5000", "1e3", "line 3: expected a decimal"),
        ("1.5000", "10000", "line 3: expected a decimal"),
        ("1.5000", "1.5 7", "line 3: expected a feature, a threshold"),
        ("small", "checksum", "line 5: the part for small cores"),
        ("small", &many, "line 51: a type of core has more than 48"),
        ("0.3600", "0.3700", "line 7: the checksum does not match"),
        (
            "checksum",
            "ipc 1 1\nchecksum none\nx",
            "line 9: there is text after",
        ),
    ] {
        let found = parse_error(&VERSION_1.replace(from, to));
        assert!(found.starts_with(wanted), "{found}");
    }
    assert!(parse_error("").contains("ends before its checksum"));
}

#[test]
fn the_largest_model_fits_in_one_write() {
    let lowest = Fixed::ZERO - Fixed::MAX;
    let step = Step {
        feature: Feature::all()
            .max_by_key(|feature| feature.name().len())
            .unwrap(),
        threshold: lowest,
        rise: lowest,
    };
    let mut model = Model::default();
    for regression in [&mut model.big, &mut model.small] {
        regression.base = lowest;
        (0..Regression::MAX_STEPS).for_each(|_| regression.steps.push(step).unwrap());
    }
    let text = model.to_string();
    assert!(text.len() <= TextFile::MOST_BYTES);
    assert_eq!(Model::check(&text), Ok(()));
}
