// SPDX-License-Identifier: GPL-2.0

//! Generates `samples/traces/synthetic.csv`. No program was measured for it.

/// A number of windows, and in each the factor, Thread Director's estimate and the model's.
type Phase = (usize, [f64; 3]);

#[rustfmt::skip]
const PROGRAMS: [(&str, &[Phase]); 8] = [
    ("high_vector",  &[(40, [2.60, 1.97, 2.40])]),
    ("high_integer", &[(50, [2.10, 1.67, 2.20])]),
    ("mid_branchy",  &[(30, [1.70, 1.67, 1.60])]),
    ("mid_float",    &[(40, [1.55, 1.97, 1.75])]),
    ("low_chase",    &[(30, [1.25, 1.67, 1.35])]),
    ("low_stream",   &[(40, [1.10, 1.97, 1.20])]),
    ("phased_long",  &[(20, [2.40, 1.97, 2.25]), (20, [1.20, 1.67, 1.30])]),
    ("phased_short", &[(8, [1.30, 1.67, 1.45]), (4, [2.30, 1.67, 2.05]), (12, [1.40, 1.97, 1.30]),
                       (6, [2.20, 1.67, 2.30])]),
];

/// The text of the file.
pub fn text() -> String {
    let mut text = "# Synthetic: no program was measured for these traces.\n\
                    bench,window,sf_observed,sf_thread_director,sf_big_model\n"
        .to_owned();
    for (name, phases) in PROGRAMS {
        let windows = phases.iter().flat_map(|&(count, row)| vec![row; count]);
        for (window, [factor, director, model]) in windows.enumerate() {
            text += &format!("{name},{window},{factor:.2},{director:.2},{model:.2}\n");
        }
    }
    text
}

#[test]
fn the_sample_file_is_up_to_date() {
    assert!(text() == include_str!("../../../../samples/traces/synthetic.csv"));
}
