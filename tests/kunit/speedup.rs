// SPDX-License-Identifier: GPL-2.0

//! The speedup-factor estimators and the history table, on the thesis's four factors.

use kernel::prelude::*;

#[kunit_tests(corral_speedup)]
mod tests {
    use crate::hybrid::{code, hundredths, Code, ALDER_LAKE, CLASSES, MODEL};
    use corral_algorithms::speedup::{
        director_factor, Estimate, Estimator, History, Model, Need, Phase,
    };
    use corral_policy::{
        ClassScores,
        CoreType::{self, Big, Small},
        Fixed,
    };

    const FACTORS: [u32; 4] = [167, 197, 262, 131];
    const DIRECTOR: Estimator<'static> = Estimator::Director(&ALDER_LAKE);

    /// Runs `code` on `side` for long enough to forget what came before, and returns the factor.
    fn stay(estimate: &mut Estimate, by: Estimator<'_>, code: Code, side: CoreType) -> u32 {
        for _ in 0..32 {
            assert_eq!(estimate.observe(by, &code.sample(side)), Ok(true));
        }
        hundredths(estimate.factor())
    }

    fn phase(loads: u32) -> Phase {
        Phase {
            loads: Fixed::whole(loads),
            branches: Fixed::whole(200),
        }
    }

    #[test]
    fn sampling_compares_speeds_across_a_move_either_way() {
        for (from, to) in [(Big, Small), (Small, Big)] {
            let factors = CLASSES.map(|code| {
                let mut estimate = Estimate::default();
                assert_eq!(estimate.need(), Need::None);
                assert_eq!(stay(&mut estimate, Estimator::Sample, code, from), 150);
                assert_eq!(estimate.need(), Need::Urgent);
                stay(&mut estimate, Estimator::Sample, code, to)
            });
            assert_eq!(factors, FACTORS);
        }
    }

    #[test]
    fn a_new_phase_asks_for_a_visit_and_is_not_taken_for_a_factor() {
        let mut estimate = Estimate::default();
        stay(&mut estimate, Estimator::Sample, CLASSES[3], Small);
        stay(&mut estimate, Estimator::Sample, CLASSES[3], Big);
        assert_eq!(estimate.need(), Need::Routine);
        assert_eq!(stay(&mut estimate, Estimator::Sample, CLASSES[2], Big), 131);
        assert_eq!(estimate.need(), Need::Urgent);
    }

    #[test]
    fn the_first_comparison_of_a_new_phase_weighs_half() {
        let mut estimate = Estimate::default();
        for side in [Small, Big, Small, Big, Small, Big] {
            stay(&mut estimate, Estimator::Sample, code(260, 0), side);
        }
        let factors =
            [Big, Small].map(|side| stay(&mut estimate, Estimator::Sample, code(120, 0), side));
        assert_eq!(factors, [260, 190]);
    }

    #[test]
    fn thread_director_gives_the_thesis_factors() {
        let factors = CLASSES.map(|code| stay(&mut Estimate::default(), DIRECTOR, code, Big));
        assert_eq!(factors, FACTORS);
    }

    #[test]
    fn a_zero_score_gives_one() {
        for (big, small) in [(65, 0), (0, 39), (0, 0)] {
            assert_eq!(director_factor(ClassScores { big, small }), Fixed::ONE);
        }
    }

    #[test]
    fn an_invalid_or_unknown_class_keeps_the_last_estimate() {
        let mut estimate = Estimate::default();
        stay(&mut estimate, DIRECTOR, CLASSES[2], Big);
        for class in [None, Some(4), Some(255)] {
            let mut sample = CLASSES[0].sample(Big);
            sample.thread_class = class;
            assert_eq!(estimate.observe(DIRECTOR, &sample), Ok(false));
            assert_eq!(hundredths(estimate.factor()), 262);
        }
    }

    #[test]
    fn the_model_predicts_on_either_type_of_core() {
        let model = Model::parse(MODEL).unwrap();
        let by = Estimator::Model(&model);
        for side in [Big, Small] {
            let factors = CLASSES.map(|code| stay(&mut Estimate::default(), by, code, side));
            assert_eq!(factors, FACTORS);
        }
        let mut uncounted = CLASSES[0].sample(Small);
        uncounted.counts[1..].fill(None);
        assert_eq!(Estimate::default().observe(by, &uncounted), Ok(false));
    }

    #[test]
    fn small_cores_recall_each_phase_from_the_big_ones() {
        let mut model = Model::parse(MODEL).unwrap();
        model.small = Default::default();
        for by in [DIRECTOR, Estimator::ModelBig(&model)] {
            let mut estimate = Estimate::default();
            assert_eq!(stay(&mut estimate, by, CLASSES[0], Small), 150);
            assert_eq!(estimate.need(), Need::Urgent);
            for side in [Big, Small] {
                assert_eq!(
                    CLASSES.map(|class| stay(&mut estimate, by, class, side)),
                    FACTORS
                );
                assert_eq!(estimate.need(), Need::None);
            }
            // An unknown phase gets the mean of the four.
            assert_eq!(stay(&mut estimate, by, code(300, 7), Small), 189);
            assert_eq!(estimate.need(), Need::Urgent);
        }
    }

    #[test]
    fn the_history_finds_the_nearest_phase_within_a_tenth() {
        let mut history = History::default();
        history.record(phase(100), Fixed::whole(2)).unwrap();
        history.record(phase(115), Fixed::whole(3)).unwrap();
        let found =
            [89, 91, 106, 109, 130].map(|loads| history.look_up(phase(loads)).map(Fixed::round));
        assert_eq!(found, [None, Some(2), Some(2), Some(3), None]);
    }

    #[test]
    fn a_full_history_drops_the_least_recently_used() {
        let mut history = History::default();
        for index in 0..History::PHASES {
            history.record(phase(1 << index), Fixed::ONE).unwrap();
        }
        assert!(history.look_up(phase(1)).is_some());
        history.record(phase(3), Fixed::ONE).unwrap();
        let known = [1, 2, 3, 4].map(|loads| history.look_up(phase(loads)).is_some());
        assert_eq!(known, [true, false, true, true]);
    }
}
