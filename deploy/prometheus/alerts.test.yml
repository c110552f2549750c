# promtool test rules alerts.test.yml: each alert is quiet at first, and fires on its fault.
rule_files:
- alerts.yml
tests:
- interval: 1m
  input_series:
  - series: up{job="textsift"}
    values: '0x40'
  alert_rule_test:
  - eval_time: 0m
    alertname: TextsiftDown
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftDown
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: critical
      exp_annotations:
        summary: A worker or the console does not answer.
        action: 'Read its log: the last line names the cause.'
- interval: 1m
  input_series:
  - series: textsift_lag_records{job="textsift"}
    values: 5x40
  - series: textsift_records_total{job="textsift"}
    values: 9x40
  alert_rule_test:
  - eval_time: 0m
    alertname: TextsiftStalled
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftStalled
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: critical
      exp_annotations:
        summary: Posts are waiting, and none is being finished.
        action: Check that the broker takes writes to the output topics, then read /healthz.
- interval: 1m
  input_series:
  - series: textsift_lag_records{job="textsift"}
    values: 20000+500x40
  alert_rule_test:
  - eval_time: 0m
    alertname: TextsiftFallingBehind
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftFallingBehind
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: warning
      exp_annotations:
        summary: The backlog is large and growing.
        action: Add workers, and partitions for them.
- interval: 1m
  input_series:
  - series: textsift_rejected_ratio{job="textsift",topic="posts"}
    values: 0.9x40
  alert_rule_test:
  - eval_time: 0m
    alertname: TextsiftRejecting
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftRejecting
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: critical
        topic: posts
      exp_annotations:
        summary: Many posts are being dead-lettered.
        action: Run `textsift dead-letters list`, mend the route or the producer, then replay.
- interval: 1m
  input_series:
  - series: textsift_missed_offsets_total{job="textsift"}
    values: 0x10 7x30
  alert_rule_test:
  - eval_time: 0m
    alertname: TextsiftPostsDeletedUnread
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftPostsDeletedUnread
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: critical
      exp_annotations:
        summary: Retention deleted posts that had no verdict yet.
        action: Lengthen the input topic's retention, and add workers.
- interval: 1m
  input_series:
  - series: textsift_reloads_total{job="textsift",outcome="refused"}
    values: 0x10 1x30
  alert_rule_test:
  - eval_time: 0m
    alertname: TextsiftReloadRefused
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftReloadRefused
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: warning
      exp_annotations:
        summary: A reload was refused, and the old models serve on.
        action: Run `textsift check` before a restart meets the same fault.
- interval: 1m
  input_series:
  - series: textsift_learning_rollbacks_total{job="textsift",model="topic",cause="guard"}
    values: 0x10 1x30
  alert_rule_test:
  - eval_time: 0m
    alertname: TextsiftGuardTripped
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftGuardTripped
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: warning
        model: topic
      exp_annotations:
        summary: Feedback was harming a model, and was skipped.
        action: Find the range with `textsift feedback status`, and who sent it.
- interval: 1m
  input_series:
  - series: textsift_corrections_held_back{job="textsift",model="spam",moderator="m7"}
    values: 0x10 90x30
  alert_rule_test:
  - eval_time: 0m
    alertname: TextsiftCorrectionsHeldBack
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftCorrectionsHeldBack
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: warning
        model: spam
        moderator: m7
      exp_annotations:
        summary: Corrections would harm other posts, and reach only the posts that they name.
        action: Read them with `textsift feedback list --outcome held`, and undo those that are wrong.
- interval: 1m
  input_series:
  - series: textsift_learner{job="textsift"}
    values: '0x40'
  - series: textsift_learning_updates_total{job="textsift"}
    values: 3x40
  alert_rule_test:
  - eval_time: 0m
    alertname: TextsiftNoLearner
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftNoLearner
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: warning
      exp_annotations:
        summary: No worker is learning from feedback.
        action: Read the workers' logs, and check their rights to the feedback and state topics.
- interval: 1m
  input_series:
  - series: textsift_trouble{job="textsift", cause="broker"}
    values: 0x10 1x30
  alert_rule_test:
  - eval_time: 0m
    alertname: TextsiftInTrouble
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftInTrouble
    exp_alerts:
    - exp_labels:
        job: textsift
        cause: broker
        severity: critical
      exp_annotations:
        summary: A worker cannot reach its broker, find its input, write its output or learn.
        action: Read /readyz, or the last error in the log.
- interval: 1m
  input_series:
  - series: textsift_api_calls_total{job="textsift",status="200"}
    values: 0+100x40
  - series: textsift_api_calls_total{job="textsift",status="429"}
    values: 0+20x40
  alert_rule_test:
  - eval_time: 0m
    alertname: TextsiftRefusingCalls
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftRefusingCalls
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: critical
      exp_annotations:
        summary: The API is full or failing for many of its callers.
        action: For status 429, add workers. For any other, read the log.
- interval: 1m
  input_series:
  - series: textsift_console_oldest_case_seconds{job="textsift"}
    values: 13800+60x40
  - series: textsift_console_unsent_records{job="textsift"}
    values: 0x10 3x30
  alert_rule_test:
  - eval_time: 15m
    alertname: TextsiftOldQueue
    exp_alerts: []
  - eval_time: 25m
    alertname: TextsiftOldQueue
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: warning
      exp_annotations:
        summary: A case has waited in the console for over four hours.
        action: Add moderators, or fit the thresholds to the team with `textsift policy --review-share`.
  - eval_time: 20m
    alertname: TextsiftConsoleStuck
    exp_alerts: []
  - eval_time: 35m
    alertname: TextsiftConsoleStuck
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: critical
      exp_annotations:
        summary: The console cannot read verdicts, or its decisions are not taking effect.
        action: Read the console's /readyz, or the last error in its log.
- interval: 1m
  input_series:
  - series: textsift_context_posts_total{job="textsift",outcome="alone"}
    values: 0+100x10 1000x30
  - series: textsift_context_posts_total{job="textsift",outcome="unavailable"}
    values: 0x10 100+100x30
  alert_rule_test:
  - eval_time: 10m
    alertname: TextsiftNoContext
    exp_alerts: []
  - eval_time: 20m
    alertname: TextsiftNoContext
    exp_alerts:
    - exp_labels:
        job: textsift
        severity: warning
      exp_annotations:
        summary: The context store is slow or away, so verdicts go without authors and waves.
        action: Read the workers' logs, and check Valkey's memory and its network.
