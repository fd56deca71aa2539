# Every replica reports the same state, hence max(). Each Prometheus job is one classifier.
groups:
  - name: everclass
    rules:
      - alert: EverclassForgetting
        expr: max by (job) (everclass_forgetting) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The first classes have lost over ten points. Look for confused pairs, or rebuild.

      - alert: EverclassJobRejectedOrFailed
        expr: max by (job, state) (increase(everclass_jobs_ended_total{state=~"rejected|failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A job ended as {{ $labels.state }}. `everclass jobs` says why.

      - alert: EverclassBatchHeld
        expr: max by (job) (everclass_held_batches) > 0
        labels: {severity: warning}
        annotations:
          summary: A batch's labels look swapped. Relabel or confirm it on the console's Review page.

      - alert: EverclassJobStuck
        expr: >-
          max by (job) (everclass_oldest_job_seconds) > 1800
          and max by (job) (changes(everclass_job_progress[30m])) == 0
        labels: {severity: warning}
        annotations:
          summary: No job has advanced for half an hour. See the worker's log.

      - alert: EverclassLookAlike
        expr: max by (job) (increase(everclass_look_alikes_total[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: A new class looks like a known one. The console offers the merge.

      - alert: EverclassNewClass
        expr: max by (job) (everclass_new_groups) > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: Traffic shows what is likely a new class. Name it on the console's Review page.

      - alert: EverclassNoWorker
        expr: max by (job) (everclass_workers) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No worker is alive, so nothing is learned.

      - alert: EverclassReplicasDisagree
        expr: >-
          min by (job) (everclass_serving_version) != max by (job) (everclass_model_version)
          or max by (job) (everclass_serving_version) != max by (job) (everclass_model_version)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A process serves another version than the live one. Its log says why.

      - alert: EverclassIndexDown
        expr: min by (job) (everclass_index_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis does not answer. Classifying goes on, but uploads fail.

      # A stopped container leaves DNS, and then has no `up` at all. So this looks for a job that
      # reported within a day, or else for the lack of any report.
      - alert: EverclassDown
        expr: >-
          (group by (job) (last_over_time(everclass_index_up[1d])) unless on (job) everclass_index_up)
          or on () absent(everclass_index_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of the service answers, so nothing is classified.
