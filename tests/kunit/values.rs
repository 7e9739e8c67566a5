// SPDX-License-Identifier: GPL-2.0

//! CPU sets, groups, plans, parameters and typed state.

use kernel::prelude::*;

#[kunit_tests(corral_values)]
mod tests {
    use crate::scene::{cpus, Scene};
    use corral_policy::{
        even_share,
        parameters::{Kind, ValueError},
        topology::{group, GroupBy, Location},
        ApplicationId, CoreType, Cpu, CpuListError, CpuSet, Error, PerThread, Plan, Resources,
    };
    use kernel::str::CString;

    #[test]
    fn cpu_lists_read_and_print() {
        let printed = CString::try_from_fmt(format_args!("{}", cpus("1023,63-65, 0,1"))).unwrap();
        assert_eq!(printed.to_bytes(), b"0-1,63-65,1023");
        assert_eq!(CpuSet::parse("1024"), Err(CpuListError::TooLarge));
        for list in ["3-1", "1,", "-1", "0x1", "+1", "1-2-3"] {
            assert_eq!(CpuSet::parse(list), Err(CpuListError::Malformed));
        }
    }

    #[test]
    fn groups_follow_sparse_ids() {
        let machine = [(0, 16, 0), (2, 7, 0), (64, 16, 0), (1023, 900, 5)];
        let machine = machine.map(|(cpu, cache, node)| {
            let location = Location {
                cache: Some(cache),
                node: Some(node),
                socket: Some(0),
                core_type: Some(if cpu == 2 {
                    CoreType::Small
                } else {
                    CoreType::Big
                }),
            };
            (Cpu::new(cpu).unwrap(), location)
        });
        let is = |by, lists: &[&str]| {
            let groups = group(machine, by).unwrap();
            groups
                .iter()
                .map(|group| group.cpus)
                .eq(lists.iter().map(|list| cpus(list)))
        };
        assert!(is(GroupBy::Llc, &["0,64", "2", "1023"]));
        assert!(is(GroupBy::Numa, &["0,2,64", "1023"]));
        assert!(is(GroupBy::Socket, &["0,2,64,1023"]));
        assert!(is(GroupBy::CoreType, &["0,64,1023", "2"]));
        let node = group(machine, GroupBy::Numa).unwrap()[0].location;
        assert_eq!(
            (node.node, node.cache, node.core_type),
            (Some(0), None, None)
        );
    }

    #[test]
    fn unknown_caches_make_one_group() {
        let all = cpus("0-5");
        let machine = all.iter().map(|cpu| (cpu, Location::default()));
        let groups = group(machine, GroupBy::Auto).unwrap();
        assert_eq!((groups.len(), groups[0].cpus), (1, all));
    }

    #[test]
    fn nonsense_plans_are_refused() {
        let mut scene = Scene::new([cpus("0-3")]);
        let app = scene.rigid(1);
        let thread = scene.view.threads().next().unwrap().id;
        let refused = |owns, fill: &dyn Fn(&mut Plan) -> Result<(), Error>| {
            let mut plan = Plan::default();
            fill(&mut plan).unwrap();
            matches!(plan.check(&scene.view, owns), Err(Error::BadPlan(_)))
        };
        let owns = Resources::PLACEMENT;
        assert!(!refused(owns, &|plan| plan.confine(app, cpus("1-3"))));
        assert!(refused(Resources::MEMORY, &|plan| plan.confine(app, cpus("1"))));
        assert!(refused(owns, &|plan| plan.confine(app, cpus("3-4"))));
        assert!(refused(owns, &|plan| plan.confine(app, CpuSet::EMPTY)));
        assert!(refused(owns, &|plan| plan.confine(ApplicationId(99), cpus("1"))));
        assert!(refused(owns, &|plan| plan.set_thread_target(app, 0)));
        assert!(refused(owns, &|plan| {
            plan.confine_thread(thread, cpus("1"))?;
            plan.confine_thread(thread, cpus("2"))
        }));
    }

    #[test]
    fn parameters_are_range_checked() {
        let number = Kind::number(1, 10);
        assert_eq!(number.parse("10"), Ok(10));
        assert_eq!(number.parse("0"), Err(ValueError::OutOfRange));
        assert_eq!(
            number.parse("18446744073709551617"),
            Err(ValueError::OutOfRange)
        );
        assert_eq!(number.parse("-1"), Err(ValueError::Malformed));
        let widest = Kind::number(0, u64::MAX);
        assert_eq!(widest.parse("18446744073709551615"), Ok(u64::MAX));
        assert_eq!(
            widest.parse("18446744073709551616"),
            Err(ValueError::OutOfRange)
        );
        assert_eq!(Kind::choice(&["a", "b"]).parse("b"), Ok(1));
        assert_eq!(
            Kind::choice(&["a", "b"]).parse("1"),
            Err(ValueError::Malformed)
        );
    }

    #[test]
    fn state_lasts_as_long_as_its_thread() {
        let mut scene = Scene::new([cpus("0")]);
        let (leaving, _) = (scene.rigid(2), scene.rigid(1));
        let staying = scene.view.threads().last().unwrap().id;
        let mut state = PerThread::<u32>::default();
        state.refresh(&scene.view).unwrap();
        assert_eq!(state.iter().count(), 3);
        *state.entry(staying).unwrap() = 7;
        scene.remove(leaving);
        state.refresh(&scene.view).unwrap();
        assert!(state.iter().eq(&[(staying, 7)]));
    }

    #[test]
    fn targets_split_evenly() {
        assert_eq!([0, 1, 2].map(|index| even_share(8, 3, index)), [3, 3, 2]);
        assert_eq!([0, 1, 2].map(|index| even_share(2, 3, index)), [1, 1, 1]);
    }
}
