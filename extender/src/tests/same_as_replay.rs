//! The same jobs, as Kubernetes objects for the planner and as a trace for replay, get the same starts.

use proptest::prelude::*;
use thorq_crds::catalog::{Catalog, Entry};
use thorq_crds::placement::{NodeFacts, NodeRules};
use thorq_crds::projects::{Accounting, Projects};
use thorq_crds::requests::{Amounts, CPU, PODS};
use thorq_crds::{manifests, pool_nodes};
use thorq_engine::job::PoolId;
use thorq_engine::preemption::TIME_TO_STOP;
use thorq_engine::registry::Registry;
use thorq_engine::replay::{Job, Scenario, Sweep, replay};
use thorq_engine::shares::{Price, Prices};
use thorq_policy::{Limit, LimitId, PodSet, Seconds, ShapeId, Timestamp, UserId};

use super::stand_ins::{BEGINNING, Replica, Wish, World};
use super::workloads::{punctual_jobs, seeded, site, starts_of, submitted, submitted_on, wayward_jobs};

fn scenario(jobs: &[(i64, Wish)], site: &str) -> Scenario {
    let site = manifests::Manifests::parse(site).unwrap();
    let catalog = Catalog {
        queues: site.entries(Entry::from).unwrap(),
        pools: site.entries(Entry::from).unwrap(),
        shares: site.entries(Entry::from).unwrap(),
        ..Catalog::default()
    };
    let nodes: Vec<_> = site.read().unwrap().iter().map(NodeFacts::of).collect();
    let mut pools = pool_nodes::by_pool(&catalog, nodes.iter());
    let projects =
        Projects::new(&catalog, &pools, &Accounting { window: Replica::WINDOW, ..Accounting::default() });
    let mut limits = vec![Limit::new("capped", 2)];
    let pool_id = |name: &str| Some(PoolId(pools.keys().position(|pool| pool == name)? as u32));
    let laid_out = projects.lay_out(pool_id, &mut limits, Timestamp(BEGINNING));
    let mut scenario = Scenario {
        pools: pools.values().map(|nodes| nodes.empty_snapshot()).collect(),
        limits,
        projects: laid_out.projects,
        quota_resources: projects.quota_resources.clone(),
        pool_terms: projects.pool_terms.values().cloned().collect(),
        preemption: pools.keys().map(|name| catalog.pool(name).unwrap().spec.preemption_rules()).collect(),
        window: Replica::WINDOW,
        ..Scenario::default()
    };
    let mut submit = Timestamp(BEGINNING);
    for (gap, wish) in jobs {
        submit = submit + Seconds(*gap);
        let pool = pools.keys().position(|name| name == wish.pool).unwrap();
        let requests = Amounts::from([(CPU.into(), i64::from(wish.cpus) * 1000), (PODS.into(), 1)]);
        let snapshot = &mut scenario.pools[pool];
        snapshot.shapes.push(pools.get_mut(wish.pool).unwrap().shape(&requests, &NodeRules::default()));
        let shape = ShapeId(snapshot.shapes.len() as u32 - 1);
        let pods = PodSet::new(shape, if wish.is_sweep() { 1 } else { wish.pods });
        let user = jobs.iter().position(|(_, other)| other.workload == wish.workload);
        scenario.jobs.push(Job {
            submit,
            runtime: Seconds(wish.runtime),
            stated: wish.walltime.map(Seconds),
            default_walltime: Seconds(3600),
            pool: pool as u32,
            pods: [pods].into(),
            cpus: snapshot.cpus_of([pods]),
            units: f64::from(wish.cpus * pods.count),
            is_running: false,
            priority: wish.priority.parse().unwrap(),
            within: None,
            preemptible: wish.volunteer.map(Into::into),
            project: projects.of_namespace(wish.namespace),
            user: user.map(|first| UserId(first as u32)),
            queue_limit: (wish.queue == "capped").then_some(LimitId(0)),
            prices: Some(Prices { of_pods: vec![(shape, Price::hourly(1.0))], ..Prices::default() }.into()),
            sweep: wish.is_sweep().then_some(Sweep { parallelism: wish.pods, completions: wish.completions }),
        });
    }
    scenario
}

/// `world` has run `jobs` on `site`, under the policy `id`.
fn compare(jobs: &[(i64, Wish)], site: &str, id: &str, world: &World) -> Result<(), TestCaseError> {
    let (policy, scenario) = (Registry::default().find(id).unwrap(), scenario(jobs, site));
    let schedule = replay(&scenario, &[policy.clone(), policy], false, &|_| {});
    prop_assert_eq!(&schedule.first_violation, &None);
    for ((_, wish), (job, place)) in jobs.iter().zip(scenario.jobs.iter().zip(0..)) {
        let runs = schedule.runs.iter().filter(|run| run.job == place);
        let replayed: Vec<_> = runs.flat_map(|run| vec![run.start.0; job.pods[0].count as usize]).collect();
        prop_assert_eq!(starts_of(world, &wish.name), replayed, "{} under {}", wish.name, id);
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn under_every_built_in_policy_each_pod_starts_when_it_does_in_a_replay(jobs in wayward_jobs()) {
        for id in Registry::default().ids() {
            let mut world = submitted(&jobs, &id);
            world.run_to_the_end();
            compare(&jobs, &site(&id), &id, &world)?;
        }
    }

    #[test]
    fn so_it_does_where_jobs_are_preempted_and_take_as_long_to_stop_as_a_replay_assumes(jobs in punctual_jobs()) {
        let stoppable = |(gap, wish): (i64, Wish)| {
            let runtime = wish.runtime.pow(2) / 10;
            let (completions, grace) = (wish.pods, TIME_TO_STOP.0);
            (gap, Wish { runtime, walltime: Some(runtime), completions, grace, ..wish.preemptible() })
        };
        let jobs: Vec<_> = jobs.into_iter().map(stoppable).collect();
        let site = site("EASY_BACKFILL").replace("policy:", "preemption: {reasons: [Priority]}, policy:");
        let mut world = submitted_on(&jobs, &site);
        world.run_to_the_end();
        compare(&jobs, &site, "EASY_BACKFILL", &world)?;
    }

    #[test]
    fn so_it_does_under_a_budget_that_takes_days_to_pay_for_the_jobs(jobs in punctual_jobs()) {
        let site = site("EASY_BACKFILL").replace("users: {", "budget: {amount: 0.3, period: Day}, users: {");
        let mut world = submitted_on(&jobs, &site);
        world.run_for(20 * 86_400);
        compare(&jobs, &site, "EASY_BACKFILL", &world)?;
    }
}
