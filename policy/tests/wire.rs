//! Version 1 of the wire format, which plugins that are already built speak. If this fails, a frozen
//! type has changed: undo that, and add a new version.

use thorq_policy::*;

fn hex(value: &impl wire::v1::Frozen) -> String {
    wire::v1::encode(value).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn version_1_has_not_changed() {
    let placement = Placement::new(NodeId(1), ShapeId(2), 3);
    let prediction = Some(Prediction::new(Seconds(4), Seconds(5), Seconds(6), Seconds(7)));
    let mut queued = QueuedJob::default();
    (queued.job_id, queued.submit_ts, queued.requested_cpus) = (JobId(8), Timestamp(9), MilliCpus(10));
    (queued.pods, queued.charges) = (vec![PodSet::new(ShapeId(11), 12)], vec![Charge::new(LimitId(13), 14)]);
    (queued.project, queued.user, queued.runtime_estimate_sec) = (ProjectId(15), UserId(16), Seconds(17));
    (queued.prediction, queued.priority_score) = (prediction, Some(1.0));
    let mut running = RunningJob::new(JobId(18), Timestamp(19), MilliCpus(20), vec![placement]);
    (running.start_ts, running.prediction) = (Timestamp(21), prediction);
    let mut snapshot = Snapshot::default();
    (snapshot.clock_ts, snapshot.capacity_cpus, snapshot.free_cpus) =
        (Timestamp(22), MilliCpus(23), MilliCpus(24));
    (snapshot.resources, snapshot.nodes) =
        (vec![ResourceKind::new("r", true)], vec![Node::new("n", vec![25])]);
    (snapshot.shapes, snapshot.limits) =
        (vec![Shape::new(vec![26], NodeSet::first(2))], vec![Limit::new("l", 27)]);
    snapshot.shapes[0].exclusions.push(Exclusion::new(28, true, false));
    (snapshot.queued_jobs, snapshot.running_jobs) = (vec![queued], vec![running]);

    let (mut decision, mut dispatch, mut reservation) =
        (Decision::default(), Dispatch::default(), Reservation::default());
    (dispatch.job_id, dispatch.reason, dispatch.placements) =
        (JobId(29), StartReason::Backfilled, vec![placement]);
    (reservation.job_id, reservation.start_ts, reservation.end_ts) =
        (JobId(30), Timestamp(31), Timestamp(32));
    (decision.dispatches, decision.reservations) = (vec![dispatch], vec![reservation]);

    assert_eq!(wire::VERSION, 1);
    assert_eq!(
        hex(&snapshot),
        "2c2e300101720101016e01320132000101340103011c010001081214010b0c03000f10220001080a0e0c01000000000000f03f\
         010d0e01122628010102032a01080a0e0c01016c1b1b"
    );
    assert_eq!(hex(&decision), "0000011d0000000101010203011e3e400000");
    assert_eq!(hex(&PolicyInfo::new("I", "v", "a", "d")), "0149017601610164");
    assert_eq!(wire::v1::decode(&wire::v1::encode(&snapshot)), Some(snapshot));
}
