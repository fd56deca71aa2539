# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy classifier, with a long phase and a slow swap, raises nothing
    interval: 1m
    input_series:
      - {series: 'everclass_forgetting{job="e"}', values: 0.05x60}
      - {series: 'everclass_jobs_ended_total{job="e",state="succeeded"}', values: 0+1x60}
      - {series: 'everclass_jobs_ended_total{job="e",state="rejected"}', values: 3x60}
      - {series: 'everclass_held_batches{job="e"}', values: 0x60}
      - {series: 'everclass_oldest_job_seconds{job="e"}', values: 0+60x60}
      - {series: 'everclass_job_progress{job="e",lane="full"}', values: 0+0.01x60}
      - {series: 'everclass_job_progress{job="e",lane="quick"}', values: 0x60}
      - {series: 'everclass_look_alikes_total{job="e"}', values: 2x60}
      - {series: 'everclass_new_groups{job="e"}', values: 0x47 1 1 0x10}
      - {series: 'everclass_workers{job="e"}', values: 1x47 0 0 1x10}
      - {series: 'everclass_model_version{job="e"}', values: 1x47 2x12}
      - {series: 'everclass_serving_version{job="e",instance="a"}', values: 1x49 2x10}
      - {series: 'everclass_index_up{job="e"}', values: 1x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 60m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'everclass_forgetting{job="e"}', values: 0.2x60}
      - {series: 'everclass_jobs_ended_total{job="e",state="rejected"}', values: 0x49 1x10}
      - {series: 'everclass_oldest_job_seconds{job="e"}', values: 0+60x60}
      - {series: 'everclass_job_progress{job="e",lane="full"}', values: 0.4x60}
      - {series: 'everclass_look_alikes_total{job="e"}', values: 0x49 1x10}
      - {series: 'everclass_new_groups{job="e"}', values: 0x49 1x10}
      - {series: 'everclass_held_batches{job="e"}', values: 1x60}
      - {series: 'everclass_workers{job="e"}', values: 0x60}
      - {series: 'everclass_model_version{job="e"}', values: 2x60}
      - {series: 'everclass_serving_version{job="e",instance="a"}', values: 2x60}
      - {series: 'everclass_serving_version{job="e",instance="b"}', values: 4x60}
      - {series: 'everclass_index_up{job="e"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="EverclassForgetting"}', value: 1}
          - {labels: '{alertname="EverclassJobRejectedOrFailed"}', value: 1}
          - {labels: '{alertname="EverclassBatchHeld"}', value: 1}
          - {labels: '{alertname="EverclassJobStuck"}', value: 1}
          - {labels: '{alertname="EverclassLookAlike"}', value: 1}
          - {labels: '{alertname="EverclassNewClass"}', value: 1}
          - {labels: '{alertname="EverclassNoWorker"}', value: 1}
          - {labels: '{alertname="EverclassReplicasDisagree"}', value: 1}
          - {labels: '{alertname="EverclassIndexDown"}', value: 1}

  - name: a classifier is down once its last replica is gone, though another one runs
    interval: 1m
    input_series:
      - {series: 'everclass_index_up{job="e",instance="a"}', values: 1x9 stale}
      - {series: 'everclass_index_up{job="e",instance="b"}', values: 1x19 stale}
      - {series: 'everclass_index_up{job="other",instance="c"}', values: 1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 19m, exp_samples: []}
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 23m
        exp_samples: [{labels: '{alertname="EverclassDown",job="e"}', value: 1}]

  - name: a service that never came up is down
    interval: 1m
    input_series:
      - {series: 'up{job="e"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="EverclassDown"}', value: 1}]

  - name: steady answers, a rare class, a night without traffic and ready classes raise nothing
    interval: 5m
    input_series:
      - {series: 'everclass_index_up{job="e"}', values: 1x200}
      - {series: 'everclass_classes{job="e",state="weak"}', values: 0x20 1 0x179}
      - {series: 'everclass_class_answers_total{job="e",id="1"}', values: 0+50x100 5000x99}
      - {series: 'everclass_class_confidence_total{job="e",id="1"}', values: 0+45x100 4500x99}
      - {series: 'everclass_class_answers_total{job="e",id="2"}', values: 0 1 2x198}
      - {series: 'everclass_class_confidence_total{job="e",id="2"}', values: 0 1 2x198}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[1d])', eval_time: 16h, exp_samples: []}

  - name: a class falls silent, and another takes its images with little confidence
    interval: 5m
    input_series:
      - {series: 'everclass_index_up{job="e"}', values: 1x300}
      - {series: 'everclass_classes{job="e",state="weak"}', values: 1x300}
      - {series: 'everclass_classes{job="e",state="unproven"}', values: 1x300}
      - {series: 'everclass_class_answers_total{job="e",id="1"}', values: 0+50x200 10100+100x99}
      - {series: 'everclass_class_confidence_total{job="e",id="1"}', values: 0+45x200 9060+60x99}
      - {series: 'everclass_class_answers_total{job="e",id="2"}', values: 0+50x200 10000x99}
      - {series: 'everclass_class_confidence_total{job="e",id="2"}', values: 0+45x200 9000x99}
    promql_expr_test:
      - expr: count by (alertname, id) (ALERTS{alertstate="firing"})
        eval_time: 18h
        exp_samples:
          - {labels: '{alertname="EverclassWeakClass"}', value: 1}
          - {labels: '{alertname="EverclassAnswersShifted"}', value: 1}
          - {labels: '{alertname="EverclassConfidenceFell"}', value: 1}
      - expr: count by (alertname, id) (ALERTS{alertstate="firing", alertname=~".*(Silent|Unproven).*"})
        eval_time: 24h30m
        exp_samples:
          - {labels: '{alertname="EverclassUnprovenClass"}', value: 1}
          - {labels: '{alertname="EverclassClassSilent",id="2"}', value: 1}

  - name: an alert names its classifier, and one classifier's figures do not mix with another's
    interval: 1m
    input_series:
      - {series: 'everclass_index_up{job="e"}', values: 1x60}
      - {series: 'everclass_model_version{job="e"}', values: 7x60}
      - {series: 'everclass_serving_version{job="e"}', values: 7x60}
      - {series: 'everclass_model_version{job="e",classifier="leaves"}', values: 2x60}
      - {series: 'everclass_serving_version{job="e",classifier="leaves"}', values: 2x60}
      - {series: 'everclass_oldest_job_seconds{job="e",classifier="leaves"}', values: 0+60x60}
      - {series: 'everclass_job_progress{job="e",classifier="leaves"}', values: 0.4x60}
      - {series: 'everclass_job_progress{job="e"}', values: 0+0.01x60}
    promql_expr_test:
      - expr: count by (alertname, classifier) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="EverclassJobStuck",classifier="leaves"}', value: 1}
