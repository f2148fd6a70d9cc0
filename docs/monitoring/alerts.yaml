# Prometheus alert rules for Stoke. They need no label from the scrape configuration.
groups:
  - name: stoke
    rules:
      - alert: StokeComponentDown
        expr: |
          absent(target_info{k8s_namespace_name="stoke-system", service_name="gateway"})
          or absent(target_info{k8s_namespace_name="stoke-system", service_name="controller"})
          or absent(target_info{k8s_namespace_name="stoke-system", service_name="webhook"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Stoke's {{ $labels.service_name }} can be scraped.
          description: Look at `kubectl -n stoke-system get pods`.

      - alert: StokeRequestsFail
        expr: |
          sum by (k8s_namespace_name, stoke_service_name) (rate(stoke_gateway_requests_total{stoke_service_name!="", http_response_status_code=~"5.."}[5m]))
          / sum by (k8s_namespace_name, stoke_service_name) (rate(stoke_gateway_requests_total[5m]))
          > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.k8s_namespace_name }}/{{ $labels.stoke_service_name }} get a 5xx."
          description: The label error_type of stoke_gateway_requests_total tells the gateway's replies from the function's own.

      - alert: StokeTargetMissing
        expr: sum(rate(stoke_gateway_requests_total{error_type="target-missing"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls reach a route whose function does not exist.
          description: "`kubectl get sthttp -A` shows the trigger, with the reason TargetMissing."

      - alert: StokeRequestsQueue
        expr: sum by (k8s_namespace_name, stoke_service_name) (stoke_gateway_request_queued) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Calls to {{ $labels.k8s_namespace_name }}/{{ $labels.stoke_service_name }} keep waiting for a pod.
          description: Its pods cannot start, which its status explains, or it has reached maxPods.

      - alert: StokeColdStartsSlow
        expr: histogram_quantile(0.5, sum by (le) (rate(stoke_gateway_cold_start_duration_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Half of all cold starts take more than {{ $value | humanizeDuration }}.
          description: Look for empty pools, slow image pulls and full nodes.

      - alert: StokePoolEmpty
        expr: |
          max by (k8s_namespace_name, stoke_environment_name) (stoke_environment_pod_warm) == 0
          and max by (k8s_namespace_name, stoke_environment_name) (stoke_environment_pod_desired) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The Environment {{ $labels.k8s_namespace_name }}/{{ $labels.stoke_environment_name }} has no warm pod.
          description: Its Ready condition says if pods cannot start. Otherwise raise its poolSize.

      - alert: StokeTimerRunsFail
        expr: sum by (k8s_namespace_name, stoke_timetrigger_name) (increase(stoke_timetrigger_runs_total{stoke_timetrigger_run_result!="Succeeded"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A run of the TimeTrigger {{ $labels.k8s_namespace_name }}/{{ $labels.stoke_timetrigger_name }} has failed.
          description: Its RunFailed events have the cause.

      # Not increase(): what an outage skips is already in the new leader's first sample.
      - alert: StokeTimerRunsSkipped
        expr: |
          max by (k8s_namespace_name, stoke_timetrigger_name) (stoke_timetrigger_skipped_runs_total)
          - min by (k8s_namespace_name, stoke_timetrigger_name) (min_over_time(stoke_timetrigger_skipped_runs_total[1h]))
          > 0
        labels: {severity: info}
        annotations:
          summary: The TimeTrigger {{ $labels.k8s_namespace_name }}/{{ $labels.stoke_timetrigger_name }} has skipped {{ $value }} runs in an hour.
          description: Its status and events say whether missedRuns, startingDeadline or Forbid skipped them.

      - alert: StokeTimersLate
        expr: histogram_quantile(0.9, sum by (le) (rate(stoke_timetrigger_run_lateness_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One run in ten starts more than {{ $value | humanizeDuration }} late.
          description: The controller is short of CPU or keeps losing its lease, or runs wait for earlier ones to end.

      - alert: StokeEventTriggerNotReady
        expr: max by (k8s_namespace_name, stoke_eventtrigger_name) (stoke_eventtrigger_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The EventTrigger {{ $labels.k8s_namespace_name }}/{{ $labels.stoke_eventtrigger_name }} is not Ready.
          description: Its events wait in the source, for as long as that keeps them. `kubectl get stevent -o wide` has the cause.

      - alert: StokeEventsFallBehind
        expr: |
          max by (k8s_namespace_name, stoke_eventtrigger_name) (stoke_eventtrigger_lag) > 1000
          and max by (k8s_namespace_name, stoke_eventtrigger_name) (delta(stoke_eventtrigger_lag[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The EventTrigger {{ $labels.k8s_namespace_name }}/{{ $labels.stoke_eventtrigger_name }} is {{ $value }} messages behind, and that is growing.
          description: It is suspended, its maxInFlight or batch.size is too low, or its messages have too few keys.

      - alert: StokeEventsFail
        expr: sum by (k8s_namespace_name, stoke_eventtrigger_name) (increase(stoke_eventtrigger_events_total{stoke_eventtrigger_event_result="DeadLetter"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An event of {{ $labels.k8s_namespace_name }}/{{ $labels.stoke_eventtrigger_name }} has become a dead letter.
          description: The trigger's status.lastDeadLetter has the cause.

      - alert: StokeAsyncCallsWait
        expr: max by (k8s_namespace_name, stoke_service_name) (stoke_async_backlog_age_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An async call to {{ $labels.k8s_namespace_name }}/{{ $labels.stoke_service_name }} has waited {{ $value | humanizeDuration }}.
          description: The function is missing or cannot start, which `stoke describe` explains, or its maxInFlight is too low for its calls.

      - alert: StokeDeadLetters
        expr: max by (k8s_namespace_name, stoke_service_name) (stoke_async_dead_letters) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.k8s_namespace_name }}/{{ $labels.stoke_service_name }} has {{ $value }} async calls that have failed for good."
          description: "`stoke calls list NAME --state failed` gives the causes. Retry or purge them."

      - alert: StokeAsyncCallsRefused
        expr: sum by (error_type) (rate(stoke_gateway_requests_total{error_type=~"body-too-large|calls-full|store-full|store-unavailable"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Async calls are being refused with {{ $labels.error_type }}.
          description: Their bodies are over 6 MiB, a namespace has reached call-bytes of config-store, or the store is full or down.

      - alert: StokeControllerBehind
        expr: max by (name) (kn_workqueue_depth{name!~".+-lanes"} and on (instance) target_info{k8s_namespace_name="stoke-system", service_name="controller"}) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has {{ $value }} objects waiting."
          description: The controller is short of CPU, or the API server is slow.
