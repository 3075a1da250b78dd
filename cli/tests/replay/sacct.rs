//! Slurm's accounting.

use serde_json::json;

use crate::Desk;

#[test]
fn sacct_is_read_by_its_header() {
    let desk = Desk::with(
        "User|JobName|NCPUS|JobID|Timelimit|Elapsed|Submit|Start|\n\
         a|x|3|7_10|1-00:00:00|01:40|1970-01-01T00:00:00|1970-01-01T00:00:00|\n\
         |batch|3|7_10.batch||01:40|1970-01-01T00:00:00|1970-01-01T00:00:00|\n\
         b|has|a bar|4|7_9|UNLIMITED|00:00:50|1970-01-01T00:00:10|1970-01-01T00:09:00|\n\
         b|x|1|8|00:10:00|00:00:00|1970-01-01T00:00:20|Unknown|\n",
    );
    assert_eq!(desk.schedule("trace --capacity 4"), "job_id,start_ts\n7_9,100\n7_10,0\n");
    let skipped = json!({"a step of a job, not a job": 1, "never started, or not yet ended": 1});
    assert_eq!(desk.results("trace --capacity 4")[0]["skipped"], skipped);
}

#[test]
fn sacct_may_have_bars_in_several_columns_of_a_row() {
    let desk = Desk::with(
        "Constraints|JobID|JobName|NCPUS|Elapsed|SubmitLine|Submit\n\
         a|b|1|x|y|4|01:40|env | sort | uniq|1970-01-01T00:00:05\n\
         |2|x|4|00:10|true|1970-01-01T00:00:06\n",
    );
    assert_eq!(desk.starts("trace --capacity 4"), [5, 105]);
}

#[test]
fn free_text_may_have_line_breaks_and_begin_with_a_hash() {
    for trace in [
        "JobID|Submit|SubmitLine|Elapsed|NCPUS\n1|0|cd work\n# build\nmake | tee log|00:10|4\n2|0|run|00:10|4\n",
        "JobID|Submit|SubmitLine|Elapsed|NCPUS\n1|0|a | b | c\nd|00:10|4\n2|0|e\nf|00:10|4\n",
        "JobID|Submit|Elapsed|NCPUS|SubmitLine\n1|0|00:10|4|cd work\nmake | tee log\n2|0|00:10|4|run\nmore\n",
        "# saved by hand\nJobName|JobID|Submit|Elapsed|NCPUS\none\ntwo|1|0|00:10|4\n# note\n#2 again|2|0|00:10|4\n",
        "JobID|Submit|Elapsed|NCPUS\n1|0|00:10|4\n#3|0|00:10|4\n2|0|00:10|4\n",
    ] {
        assert_eq!(
            Desk::with(trace).schedule("trace --capacity 4"),
            "job_id,start_ts\n1,0\n2,10\n",
            "{trace}"
        );
    }
}

#[test]
fn a_row_that_is_cut_short_is_not_taken_for_free_text() {
    for (rows, words) in [
        ("1|0|a\n2|0|b|00:10|4\n", "line 2: it has 3 fields"),
        ("1|0|a|00:10|4\n2|0|b\n", "line 3: it has 3 fields"),
        ("1|0|a|00:10|4\n2|never|b|00:10|4\n", "line 3: cannot read \"never\""),
    ] {
        Desk::with(format!("JobID|Submit|JobName|Elapsed|NCPUS\n{rows}")).fails(
            "trace --capacity 4",
            1,
            words,
        );
    }
    let desk = Desk::with("JobID|Submit|Elapsed|NCPUS|JobName\n1|0|00:10|4|a\n2|0|00:10\n");
    desk.fails("trace --capacity 4", 1, "line 3: it has 3 fields");
}

#[test]
fn a_job_that_was_cancelled_while_it_waited_is_skipped_whichever_columns_say_so() {
    for (column, ran, waited) in [
        ("NodeList", "n1", "None assigned"),
        ("AllocTRES", "cpu=4", ""),
        ("State", "COMPLETED", "CANCELLED by 7"),
    ] {
        let trace =
            format!("JobID|Submit|Start|End|AllocCPUS|{column}\n1|0|0|0|4|{ran}\n2|0|60|60|4|{waited}\n");
        assert_eq!(Desk::with(trace).schedule("trace --capacity 4"), "job_id,start_ts\n1,0\n", "{column}");
    }
    let desk = Desk::with("JobID|Submit|Start|End|AllocCPUS\n1|0|0|9|4\n2|0|60|60|4\n");
    assert_eq!(desk.schedule("trace --capacity 4"), "job_id,start_ts\n1,0\n");
}

#[test]
fn a_job_arrives_when_it_is_eligible() {
    let desk = Desk::with("JobID|Submit|Eligible|Elapsed|NCPUS\n1|0|Unknown|00:10|4\n2|0|500|00:10|4\n");
    assert_eq!(desk.starts("trace --capacity 4"), [0, 500]);
    assert_eq!(desk.results("trace --capacity 4")[0]["metrics"]["max_wait_sec"], 0.0);
}

#[test]
fn jobs_of_several_clusters_are_pointed_out_and_one_cluster_can_be_chosen() {
    let desk = Desk::with("JobID|Cluster|Submit|Elapsed|NCPUS\n1|north|0|00:10|4\n2|south|0|00:10|4\n");
    let notes = desk.replay("trace --capacity 4").out;
    assert!(notes.contains("(north, south): --cluster NAME"), "{notes}");
    assert_eq!(desk.schedule("trace --capacity 4 --cluster south"), "job_id,start_ts\n2,0\n");
    assert!(!desk.replay("trace --capacity 4 --cluster south").out.contains("merged"));
    desk.fails("trace --capacity 4 --cluster east", 1, "it has north, south");
}

#[test]
fn gpus_and_memory_count_on_nodes_that_have_them() {
    for (column, had, node, second_start) in [
        ("AllocTRES", "billing=4,cpu=4,gres/gpu=4,mem=1G,node=1", "nvidia.com/gpu: 6", 10),
        ("AllocTRES", "cpu=4,gres/gpu=3,gres/gpu:a100=3,node=1", "nvidia.com/gpu: 6", 0),
        ("ReqTRES", "cpu=4,gres/gpu:a100=2,gres/gpu:v100=3,node=2", "amd.com/gpu: 6", 10),
        ("ReqGRES", "gpu:a100,gpu:k80:3(IDX:0,2-3)", "nvidia.com/gpu: 6", 10),
        ("AllocGRES", "gpu:k80:4", "nvidia.com/gpu: 6", 10),
        ("AllocTRES", "cpu=4,mem=62.50G,node=1", "memory: 100Gi", 10),
        ("AllocTRES", "cpu=4,mem=51200,node=1", "memory: 100Gi", 0),
    ] {
        let desk = Desk::with(format!(
            "JobID|Submit|Elapsed|NCPUS|{column}\n1|0|00:10|4|{had}\n2|0|00:10|4|{had}\n"
        ));
        desk.write(
            "node",
            format!("{{kind: Node, metadata: {{name: a}}, status: {{allocatable: {{cpu: 32, {node}}}}}}}"),
        );
        assert_eq!(desk.starts("trace --manifests node"), [0, second_start], "{had}");
        assert_eq!(desk.replay("trace --capacity 8").out.contains("is not counted"), had.contains("gpu"));
    }
}

#[test]
fn the_components_of_a_heterogeneous_job_start_together() {
    let desk = Desk::with(
        "JobID|Submit|Elapsed|NCPUS|AllocTRES\n1|0|01:00|8|cpu=8\n2+0|5|00:10|4|cpu=4\n2+1|5|00:20|12|cpu=12,gres/gpu=2\n\
         3+0|6|00:10|9|cpu=9\n3+1|6|00:10|9|cpu=9\n4|7|01:00|16|cpu=16\n",
    );
    assert_eq!(desk.schedule("trace --capacity 16"), "job_id,start_ts\n1,0\n2+0,60\n2+1,60\n4,80\n");
    assert_eq!(desk.results("trace --capacity 16")[0]["skipped"], json!({"wider than the machine": 1}));
}
