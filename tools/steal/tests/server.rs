// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The job server as a library.

use corral_steal::{boundary, join, prelude::*, scope, server::*, Deadline, Settings};
use std::{
    sync::{mpsc, Arc, Barrier, Mutex},
    thread,
    time::{Duration, Instant},
};

fn server(threads: usize, containers: usize, policy: impl Policy) -> Server {
    Server::new(Settings::with_threads(threads), containers, policy).unwrap()
}

fn fib(n: u64) -> u64 {
    if n < 2 {
        return n;
    }
    let (a, b) = join(|| fib(n - 1), || fib(n - 2));
    a + b
}

/// A job that runs until this is dropped.
struct Held(#[expect(dead_code)] mpsc::Sender<()>);

fn hold(server: &Server, needs: Needs) -> Result<(Held, Handle<()>), Refusal> {
    let (sender, receiver) = mpsc::channel();
    let job = server.submit(needs, move || {
        while receiver.recv_timeout(Duration::from_millis(1))
            == Err(mpsc::RecvTimeoutError::Timeout)
        {
            boundary();
        }
    });
    Ok((Held(sender), job?))
}

/// Gives one core to the newest job.
struct Newest;

impl Policy for Newest {
    fn on_request(&mut self, board: &mut Board<'_>) {
        let last = board.jobs.last().map(|job| job.id);
        for job in board.jobs.iter_mut() {
            job.cores = usize::from(Some(job.id) == last);
        }
    }
}

fn cores(server: &Server) -> Vec<usize> {
    server.snapshot().jobs.iter().map(|job| job.cores).collect()
}

fn eventually(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 120, "the condition never held");
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn every_policy_finishes_every_job_while_limits_change_and_snapshots_add_up() {
    let servers = [
        server(4, 5, Shortest::default()),
        server(4, 5, Drep::default()),
        server(4, 5, Deq),
        server(4, 5, Equal),
        server(4, 5, Deadlines),
    ];
    for server in servers {
        let (mut rng, mut jobs) = (fastrand::Rng::with_seed(7), Vec::new());
        for index in 0..300 {
            let work = move || join(|| fib(17), || assert!(index % 10 != 0, "job {index}")).0;
            jobs.push(server.submit(Needs::default(), work).unwrap());
            server.limit(|limits| limits.cores = Some(rng.usize(0..6)));
            let now = server.snapshot();
            let unfinished = (now.jobs.len() + now.queued) as u64;
            assert_eq!(now.taken, now.completed + now.panicked + unfinished);
            assert!(now.jobs.iter().map(|job| job.cores).sum::<usize>() <= now.cores);
        }
        for (index, job) in jobs.into_iter().enumerate() {
            let panic = Failure::Panicked(format!("job {index}"));
            let expected = (index % 10 != 0).then_some(1597).ok_or(panic);
            assert_eq!(job.wait().result, expected);
        }
        let end = server.snapshot();
        assert_eq!((end.completed, end.panicked), (270, 30));
        assert!(end.working > Duration::ZERO && end.flows.is_some());
    }
}

#[test]
fn a_new_job_runs_on_a_core_that_a_busy_one_gives_up() {
    let server = server(1, 2, Newest);
    let (held, old) = hold(&server, Needs::default()).unwrap();
    eventually(|| server.snapshot().working > Duration::ZERO);
    let new = server.submit(Needs::default(), || fib(10)).unwrap();
    assert_eq!(new.wait().result, Ok(55));
    drop(held);
    assert_eq!(old.wait().result, Ok(()));
}

#[test]
fn a_full_queue_refuses_and_a_queued_job_can_be_cancelled() {
    let server = server(2, 1, Equal);
    server.limit(|limits| limits.queue = 2);
    let (held, _first) = hold(&server, Needs::default()).unwrap();
    let [second, third] =
        [2, 3].map(|number| server.submit(Needs::default(), move || number).unwrap());
    let fourth = server.submit(Needs::default(), || 4);
    assert_eq!(fourth.err(), Some(Refusal::QueueFull(2)));
    assert!(server.cancel(second.id()) && !server.cancel(second.id()));
    drop(held);
    assert_eq!(second.wait().result, Err(Failure::Cancelled));
    assert_eq!(third.wait().result, Ok(3));
    let end = server.snapshot();
    let counts = (end.taken, end.completed, end.cancelled, end.refused);
    assert_eq!(counts, (3, 2, 1, 1));
}

#[test]
fn dropping_the_server_finishes_what_runs_and_cancels_what_waits() {
    let server = server(2, 1, Equal);
    let mut snapshots = server.subscribe(Duration::from_millis(1));
    let (held, running) = hold(&server, Needs::default()).unwrap();
    let waiting = server.submit(Needs::default(), move || drop(held)).unwrap();
    assert_eq!(snapshots.next().unwrap().queued, 1);
    drop(server);
    assert_eq!(running.wait().result, Ok(()));
    assert_eq!(waiting.wait().result, Err(Failure::Cancelled));
    assert!(snapshots.next().is_none());
}

#[test]
fn a_policy_hears_all_four_events_and_is_replaced_if_it_panics() {
    struct Listener(Arc<Mutex<Vec<&'static str>>>);
    impl Policy for Listener {
        fn on_request(&mut self, _: &mut Board<'_>) {
            self.0.lock().unwrap().push("request");
        }
        fn on_start(&mut self, _: &mut Board<'_>) {
            self.0.lock().unwrap().push("start");
        }
        fn on_timer(&mut self, _: &mut Board<'_>) {
            self.0.lock().unwrap().push("timer");
        }
        fn on_exit(&mut self, _: &mut Board<'_>, _: &Job) {
            self.0.lock().unwrap().push("exit");
            panic!("a bad policy");
        }
    }
    let heard = Arc::new(Mutex::new(Vec::new()));
    let server = server(4, 2, Listener(Arc::clone(&heard)));
    server.limit(|_| {});
    let [(held, first), _second] = [(); 2].map(|()| hold(&server, Needs::default()).unwrap());
    assert_eq!(cores(&server), [1, 1]);
    eventually(|| heard.lock().unwrap().contains(&"timer"));
    drop(held);
    assert_eq!(first.wait().result, Ok(()));
    // The timer's place among the others depends on how soon they came.
    let mut heard = heard.lock().unwrap().clone();
    heard.retain(|&event| event != "timer");
    heard.dedup();
    assert_eq!(heard, ["request", "start", "exit"]);
    assert_eq!(cores(&server), [4]);
}

#[test]
fn a_deadline_gets_its_cores_or_is_refused() {
    let needs = |work, span, period| {
        let [work, span, period] = [work, span, period].map(Duration::from_millis);
        let deadline = Some(Deadline {
            work,
            span,
            period,
            ..Deadline::default()
        });
        Needs {
            deadline,
            ..Needs::default()
        }
    };
    let server = server(8, 4, Deadlines);
    let _best_effort = hold(&server, Needs::default()).unwrap();
    let _urgent = hold(&server, needs(100, 10, 28)).unwrap();
    assert_eq!(cores(&server), [3, 5]);
    let refusal = |needs| hold(&server, needs).err().unwrap().to_string();
    let too_much = refusal(needs(40, 0, 10));
    assert_eq!(too_much, "the deadline takes 4 cores, and 3 are left");
    let too_tight = refusal(needs(40, 10, 10));
    assert_eq!(too_tight, "8 cores cannot meet the deadline");
}

#[test]
fn what_follows_a_job_may_fork() {
    let (server, (sender, receiver)) = (server(2, 1, Equal), mpsc::channel());
    let done = move |_| sender.send(fib(10)).unwrap();
    server.submit_with(Needs::default(), || (), done).unwrap();
    assert_eq!(receiver.recv_timeout(Duration::from_secs(120)), Ok(55));
}

#[test]
fn under_drep_no_job_waits_beside_an_idle_core() {
    let server = server(2, 2, Drep::default());
    let _serial = hold(&server, Needs::default()).unwrap();
    // One in four of them draws no core.
    for _ in 0..30 {
        let job = server.submit(Needs::default(), || ()).unwrap();
        eventually(|| server.snapshot().jobs.len() == 1);
        job.wait().result.unwrap();
    }
}

/// Submits `work`, and returns once it has begun.
fn start(server: &Server, work: impl FnOnce() + Send + 'static) -> Handle<()> {
    let (sender, receiver) = mpsc::channel();
    let job = server.submit(Needs::default(), move || {
        sender.send(()).unwrap();
        work()
    });
    receiver.recv().unwrap();
    job.unwrap()
}

#[test]
fn a_running_job_is_unwound_however_it_forks_and_its_container_serves_the_next() {
    /// Forks while its job unwinds.
    struct Forking(mpsc::Sender<u64>);
    impl Drop for Forking {
        fn drop(&mut self) {
            self.0.send(fib(10)).unwrap();
        }
    }
    fn nap() {
        thread::sleep(Duration::from_millis(1));
    }
    let endless: [fn(); 4] = [
        || assert_eq!(fib(90), 0),
        || {
            (0..1 << 40)
                .into_par_iter()
                .with_max_len(1)
                .for_each(|_| nap())
        },
        || scope(|scope| (0..1 << 40_u64).for_each(|_: u64| scope.spawn(|_| nap()))),
        || loop {
            boundary()
        },
    ];
    let server = server(3, 1, Shortest::default());
    for work in endless {
        let (sender, dropped) = mpsc::channel();
        let job = start(&server, move || {
            let _forking = Forking(sender);
            work()
        });
        let (id, next) = (job.id(), server.submit(Needs::default(), || fib(15)));
        assert!(server.cancel(id));
        assert_eq!(job.wait().result, Err(Failure::Stopped));
        assert_eq!(dropped.try_recv(), Ok(55));
        assert_eq!(next.unwrap().wait().result, Ok(610));
        assert!(!server.cancel(id));
    }
    let end = server.snapshot();
    assert_eq!((end.completed, end.cancelled, end.panicked), (4, 4, 0));
}

#[test]
fn cancelling_spares_the_tasks_of_a_destructor_that_runs_after_a_panic() {
    type Fork = fn(&(dyn Fn() + Sync));
    /// Runs two tasks side by side, which meet the test before and after it cancels the job.
    struct Forking(Fork, Arc<Barrier>);
    impl Drop for Forking {
        fn drop(&mut self) {
            self.0(&|| {
                self.1.wait();
                self.1.wait();
                assert_eq!(fib(5), 5);
            });
        }
    }
    let forks: [Fork; 3] = [
        |task| join(task, task).0,
        |task| {
            scope(|scope| {
                scope.spawn(|_| task());
                task()
            })
        },
        |task| {
            scope(|scope| {
                // A task from another thread goes through the injector.
                thread::scope(|threads| drop(threads.spawn(|| scope.spawn(|_| task()))));
                task()
            })
        },
    ];
    let server = server(2, 1, Equal);
    for fork in forks {
        let barrier = Arc::new(Barrier::new(3));
        let forking = Forking(fork, barrier.clone());
        let job = start(&server, move || {
            let _forking = forking;
            panic!("an ordinary panic")
        });
        barrier.wait();
        assert!(server.cancel(job.id()));
        barrier.wait();
        assert_eq!(job.wait().result, Err(Failure::Stopped));
    }
    let endless = start(&server, || assert_eq!(fib(90), 0));
    assert!(server.cancel(endless.id()));
    assert_eq!(endless.wait().result, Err(Failure::Stopped));
}

#[test]
fn a_cancelled_job_ends_although_the_policy_gives_it_no_core() {
    let server = server(1, 2, Newest);
    let old = start(&server, || assert_eq!(fib(90), 0));
    let new = start(&server, || assert_eq!(fib(90), 0));
    for job in [old, new] {
        assert!(server.cancel(job.id()));
        assert_eq!(job.wait().result, Err(Failure::Stopped));
    }
}

#[test]
fn nothing_unwinds_through_the_c_api() {
    extern "C" {
        fn corral_boundary();
    }
    let (server, (sender, receiver)) = (server(1, 1, Equal), mpsc::channel());
    let job = start(&server, move || {
        receiver.recv().unwrap();
        // SAFETY: The function has no requirements.
        unsafe { corral_boundary() };
    });
    assert!(server.cancel(job.id()));
    sender.send(()).unwrap();
    assert_eq!(job.wait().result, Ok(()));
}

#[test]
fn a_loop_tells_what_is_left_and_the_shorter_one_gets_the_cores() {
    // One container stays free, or the server would have a backlog.
    let server = server(2, 3, Shortest::default());
    let jobs = [1 << 17, 1 << 15].map(|items: usize| {
        start(&server, move || {
            // A short first loop must not hide the main one.
            (0..100).into_par_iter().for_each(|_| ());
            let nap = |_| thread::sleep(Duration::from_micros(500));
            (0..items).into_par_iter().with_max_len(1).for_each(nap);
        })
    });
    eventually(|| {
        let jobs = server.snapshot().jobs;
        let is_known = jobs[1].remaining.is_some() && jobs[0].remaining > jobs[1].remaining;
        is_known && jobs[1].cores == 2
    });
    for job in jobs {
        server.cancel(job.id());
    }
}

#[test]
fn a_job_borrows_the_cores_that_another_has_no_task_for_and_gives_them_back() {
    /// Gives all cores to the oldest job.
    struct Oldest;
    impl Policy for Oldest {
        fn on_request(&mut self, board: &mut Board<'_>) {
            for (place, job) in board.jobs.iter_mut().enumerate() {
                job.cores = if place == 0 { board.cores } else { 0 };
                job.precedence = Some(place);
            }
        }
    }
    let (server, (sender, receiver)) = (server(2, 2, Oldest), mpsc::channel());
    let owner = start(&server, move || {
        receiver.recv().unwrap();
        // Both tasks must run at once.
        let barrier = Barrier::new(2);
        join(|| barrier.wait(), || barrier.wait());
    });
    let borrower = start(&server, || assert_eq!(fib(90), 0));
    sender.send(()).unwrap();
    assert_eq!(owner.wait().result, Ok(()));
    server.cancel(borrower.id());
}
