groups:
- name: textsift
  rules:
  - alert: TextsiftDown
    expr: up{job=~"textsift(-console)?"} == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: A worker or the console does not answer.
      action: 'Read its log: the last line names the cause.'
  - alert: TextsiftStalled
    expr: sum by (job) (textsift_lag_records) > 0 and sum by (job) (rate(textsift_records_total[5m])) == 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: Posts are waiting, and none is being finished.
      action: Check that the broker takes writes to the output topics, then read /healthz.
  - alert: TextsiftInTrouble
    expr: max by (job, cause) (textsift_trouble) == 1
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: A worker cannot reach its broker, find its input, write its output or learn.
      action: Read /readyz, or the last error in the log.
  - alert: TextsiftFallingBehind
    expr: sum by (job) (textsift_lag_records) > 10000 and sum by (job) (deriv(textsift_lag_records[10m])) > 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The backlog is large and growing.
      action: Add workers, and partitions for them.
  - alert: TextsiftRejecting
    expr: max by (job, topic) (textsift_rejected_ratio) > 0.2
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: Many posts are being dead-lettered.
      action: Run `textsift dead-letters list`, mend the route or the producer, then replay.
  - alert: TextsiftPostsDeletedUnread
    expr: sum by (job) (increase(textsift_missed_offsets_total[1h])) > 0
    for: 0m
    labels:
      severity: critical
    annotations:
      summary: Retention deleted posts that had no verdict yet.
      action: Lengthen the input topic's retention, and add workers.
  - alert: TextsiftReloadRefused
    expr: sum by (job) (increase(textsift_reloads_total{outcome="refused"}[30m])) > 0
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: A reload was refused, and the old models serve on.
      action: Run `textsift check` before a restart meets the same fault.
  - alert: TextsiftGuardTripped
    expr: sum by (job, model) (increase(textsift_learning_rollbacks_total{cause="guard"}[30m])) > 0
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: Feedback was harming a model, and was skipped.
      action: Find the range with `textsift feedback status`, and who sent it.
  - alert: TextsiftCorrectionsHeldBack
    expr: sum by (job, model, moderator) (textsift_corrections_held_back) > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Corrections would harm other posts, and reach only the posts that they name.
      action: Read them with `textsift feedback list --outcome held`, and undo those that are wrong.
  - alert: TextsiftNoLearner
    expr: sum by (job) (textsift_learner) == 0 and on (job) textsift_learning_updates_total
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: No worker is learning from feedback.
      action: Read the workers' logs, and check their rights to the feedback and state topics.
  - alert: TextsiftRefusingCalls
    expr: sum by (job) (rate(textsift_api_calls_total{status=~"429|500|503"}[5m])) / sum by (job) (rate(textsift_api_calls_total[5m])) > 0.05
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: The API is full or failing for many of its callers.
      action: For status 429, add workers. For any other, read the log.
  - alert: TextsiftOldQueue
    expr: max by (job) (textsift_console_oldest_case_seconds) > 4 * 3600
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: A case has waited in the console for over four hours.
      action: Add moderators, or fit the thresholds to the team with `textsift policy --review-share`.
  - alert: TextsiftConsoleStuck
    expr: max by (job) (textsift_console_trouble) == 1 or min by (job) (min_over_time(textsift_console_unsent_records[15m])) > 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: The console cannot read verdicts, or its decisions are not taking effect.
      action: Read the console's /readyz, or the last error in its log.
  - alert: TextsiftNoContext
    expr: sum by (job) (rate(textsift_context_posts_total{outcome="unavailable"}[5m])) / sum by (job) (rate(textsift_context_posts_total[5m])) > 0.01
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The context store is slow or away, so verdicts go without authors and waves.
      action: Read the workers' logs, and check Valkey's memory and its network.
