groups:
  - name: thorq
    rules:
      - alert: ThorqNotPlanning
        expr: absent(thorq_planner_active == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No planner is active, so no queued job starts.
      - alert: ThorqOperatorDown
        expr: absent(thorq_operator_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No operator leads, so jobs get no advice, and may be refused.
      - alert: ThorqNeededWatchDown
        expr: thorq_watch_up{needed="true"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: thorq cannot watch {{ $labels.resource }}, which it needs. Its log says why.
      - alert: ThorqMinorWatchDown
        expr: thorq_watch_up{needed="false"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: thorq cannot watch {{ $labels.resource }}, and goes on with what it last saw.
      - alert: ThorqCertificateNotKept
        expr: thorq_certificate_kept == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The webhook's Secret is missing or unusable, so jobs will be refused after a restart.
      - alert: ThorqErrors
        expr: sum by (module) (rate(thorq_errors_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.module }} keeps logging errors."
      - alert: ThorqSlowPasses
        expr: histogram_quantile(0.9, sum by (le) (rate(thorq_pass_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Planning passes take over a second.
      - alert: ThorqStartsFail
        expr: sum(rate(thorq_failed_attempts_total[15m])) > 0.01
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: kube-scheduler keeps refusing what was planned; see the jobs' Waiting events.
      - alert: ThorqJobWaitsLong
        expr: time() - thorq_oldest_waiting_submitted_seconds > 48 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A job in queue {{ $labels.queue }} has waited for two days.
      - alert: ThorqGuaranteeNotKept
        expr: thorq_project_units{kind="kept"} < ignoring (kind) thorq_project_units{kind="guarantee"}
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The guarantee of project {{ $labels.project }} cannot be kept on the present nodes.
      - alert: ThorqDatabaseNotWritable
        expr: thorq_database_writable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: thorq's accounting cannot write to its database, which may be down or full. Its log says why.
      - alert: ThorqRecordsNotStored
        expr: thorq_unstored_facts_age_seconds > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Records of jobs wait to be stored. thorq-accounting or its database is down.
      - alert: ThorqRecordsLost
        expr: increase(thorq_facts_dropped_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: Records have waited for so long that there is no room for more, and new ones are lost.
