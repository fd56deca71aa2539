# Every replica reports the same state, hence max(). Each Prometheus job is one service.
# An alert has the label `classifier`, unless it is about the default one or the whole service.
groups:
  - name: everclass
    rules:
      - alert: EverclassForgetting
        expr: max by (job, classifier) (everclass_forgetting) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The first classes have lost over ten points. Look for confused pairs, or rebuild.

      - alert: EverclassJobRejectedOrFailed
        expr: max by (job, classifier, state) (increase(everclass_jobs_ended_total{state=~"rejected|failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A job ended as {{ $labels.state }}. `everclass jobs` says why.

      - alert: EverclassBatchHeld
        expr: max by (job, classifier) (everclass_held_batches) > 0
        labels: {severity: warning}
        annotations:
          summary: A batch's labels look swapped. Relabel or confirm it on the console's Review page.

      - alert: EverclassJobStuck
        expr: >-
          max by (job, classifier) (everclass_oldest_job_seconds) > 1800
          and max by (job, classifier) (changes(everclass_job_progress[30m])) == 0
        labels: {severity: warning}
        annotations:
          summary: No job has advanced for half an hour. See the worker's log.

      - alert: EverclassLookAlike
        expr: max by (job, classifier) (increase(everclass_look_alikes_total[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: A new class looks like a known one. The console offers the merge.

      - alert: EverclassNewClass
        expr: max by (job, classifier) (everclass_new_groups) > 0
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
          min by (job, classifier) (everclass_serving_version) != max by (job, classifier) (everclass_model_version)
          or max by (job, classifier) (everclass_serving_version) != max by (job, classifier) (everclass_model_version)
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

  - name: everclass-classes
    rules:
      - alert: EverclassWeakClass
        expr: max by (job, classifier) (everclass_classes{state="weak"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Weak classes: {{ $value }}. `everclass classes` says why, and what to do."

      - alert: EverclassUnprovenClass
        expr: max by (job, classifier) (everclass_classes{state="unproven"}) > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Classes not yet shown to work: {{ $value }}. See `everclass classes`."

      # These two outlast the replicas that report them.
      - record: class:everclass_answers:total
        expr: max by (job, classifier, id) (everclass_class_answers_total)
      - record: class:everclass_confidence:total
        expr: max by (job, classifier, id) (everclass_class_confidence_total)
      - record: class:everclass_answers:last_hour
        expr: increase(class:everclass_answers:total[1h])
      - record: class:everclass_answers:day_before
        expr: increase(class:everclass_answers:total[1d] offset 1h)
      - record: job:everclass_answers:last_hour
        expr: sum by (job, classifier) (class:everclass_answers:last_hour)
      - record: job:everclass_answers:day_before
        expr: sum by (job, classifier) (class:everclass_answers:day_before)
      # With 20 answers a class, chance moves about a tenth of them.
      - record: job:everclass_answers:enough
        expr: >-
          job:everclass_answers:last_hour > clamp_min(20 * count by (job, classifier) (class:everclass_answers:total), 100)
          and job:everclass_answers:day_before > job:everclass_answers:last_hour

      - alert: EverclassAnswersShifted
        expr: >-
          sum by (job, classifier) (clamp_min(
            class:everclass_answers:day_before / on (job, classifier) group_left job:everclass_answers:day_before
            - class:everclass_answers:last_hour / on (job, classifier) group_left job:everclass_answers:last_hour, 0)) > 0.3
          and job:everclass_answers:enough
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Over 30% of the answers have moved to other classes since the day before.

      - alert: EverclassConfidenceFell
        expr: >-
          sum by (job, classifier) (increase(class:everclass_confidence:total[1d] offset 1h)) / job:everclass_answers:day_before
          - sum by (job, classifier) (increase(class:everclass_confidence:total[1h])) / job:everclass_answers:last_hour > 0.1
          and job:everclass_answers:last_hour > 100 and job:everclass_answers:day_before > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The mean confidence is over ten points below the day before's. Do some spot checks.

      - alert: EverclassClassSilent
        expr: >-
          increase(class:everclass_answers:total[6h]) == 0 and class:everclass_answers:total
          and (increase(class:everclass_answers:total[1d] offset 6h) >= 10)
            * on (job, classifier) group_left () (
              sum by (job, classifier) (increase(class:everclass_answers:total[6h]))
              / sum by (job, classifier) (increase(class:everclass_answers:total[1d] offset 6h))) > 20
        labels: {severity: warning}
        annotations:
          summary: Class {{ $labels.id }} has had no answer for six hours, where over 20 were due.
