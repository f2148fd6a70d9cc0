# Cases for "promtool test rules". Each has series that must raise an alert, beside series that must not.
rule_files: [../../../docs/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a cluster in trouble
    interval: 1m
    input_series:
      - {series: 'target_info{k8s_namespace_name="stoke-system", service_name="gateway", instance="g"}', values: 1x30}
      - {series: 'target_info{k8s_namespace_name="stoke-system", service_name="controller", instance="c"}', values: 1x30}
      - {series: 'target_info{k8s_namespace_name="other", service_name="webhook", instance="o"}', values: 1x30}

      - {series: 'stoke_gateway_requests_total{k8s_namespace_name="a", stoke_service_name="bad", http_response_status_code="200"}', values: 0+90x30}
      - {series: 'stoke_gateway_requests_total{k8s_namespace_name="a", stoke_service_name="bad", http_response_status_code="500"}', values: 0+10x30}
      - {series: 'stoke_gateway_requests_total{k8s_namespace_name="a", stoke_service_name="good", http_response_status_code="404"}', values: 0+99x30}
      - {series: 'stoke_gateway_requests_total{k8s_namespace_name="a", stoke_service_name="good", http_response_status_code="500"}', values: 0+1x30}
      - {series: 'stoke_gateway_requests_total{http_response_status_code="503", error_type="target-missing"}', values: 0+1x30}

      - {series: 'stoke_gateway_request_queued{k8s_namespace_name="a", stoke_service_name="bad"}', values: 3x30}
      - {series: 'stoke_gateway_request_queued{k8s_namespace_name="a", stoke_service_name="good"}', values: 0x27 3x2}

      - {series: 'stoke_gateway_cold_start_duration_seconds_bucket{le="10"}', values: 0+4x30}
      - {series: 'stoke_gateway_cold_start_duration_seconds_bucket{le="30"}', values: 0+10x30}
      - {series: 'stoke_gateway_cold_start_duration_seconds_bucket{le="+Inf"}', values: 0+10x30}

      - {series: 'stoke_environment_pod_warm{k8s_namespace_name="a", stoke_environment_name="empty"}', values: 0x30}
      - {series: 'stoke_environment_pod_desired{k8s_namespace_name="a", stoke_environment_name="empty"}', values: 3x30}
      - {series: 'stoke_environment_pod_warm{k8s_namespace_name="a", stoke_environment_name="no-pool"}', values: 0x30}
      - {series: 'stoke_environment_pod_desired{k8s_namespace_name="a", stoke_environment_name="no-pool"}', values: 0x30}

      - {series: 'stoke_timetrigger_runs_total{k8s_namespace_name="a", stoke_timetrigger_name="bad", stoke_timetrigger_run_result="TimedOut"}', values: 0x24 1x5}
      - {series: 'stoke_timetrigger_runs_total{k8s_namespace_name="a", stoke_timetrigger_name="good", stoke_timetrigger_run_result="Succeeded"}', values: 0+1x30}

      # One leader goes, and the next starts from a higher count.
      - {series: 'stoke_timetrigger_skipped_runs_total{k8s_namespace_name="a", stoke_timetrigger_name="bad", instance="old"}', values: 2x9 stale}
      - {series: 'stoke_timetrigger_skipped_runs_total{k8s_namespace_name="a", stoke_timetrigger_name="bad", instance="new"}', values: _x20 7x10}
      - {series: 'stoke_timetrigger_skipped_runs_total{k8s_namespace_name="a", stoke_timetrigger_name="good", instance="old"}', values: 2x9 stale}
      - {series: 'stoke_timetrigger_skipped_runs_total{k8s_namespace_name="a", stoke_timetrigger_name="good", instance="new"}', values: _x20 2x10}

      - {series: 'stoke_timetrigger_run_lateness_seconds_bucket{le="10"}', values: 0+8x30}
      - {series: 'stoke_timetrigger_run_lateness_seconds_bucket{le="30"}', values: 0+10x30}
      - {series: 'stoke_timetrigger_run_lateness_seconds_bucket{le="+Inf"}', values: 0+10x30}

      - {series: 'stoke_eventtrigger_ready{k8s_namespace_name="a", stoke_eventtrigger_name="bad"}', values: 0x30}
      - {series: 'stoke_eventtrigger_ready{k8s_namespace_name="a", stoke_eventtrigger_name="good"}', values: 1x30}
      - {series: 'stoke_eventtrigger_lag{k8s_namespace_name="a", stoke_eventtrigger_name="bad"}', values: 2000+10x30}
      - {series: 'stoke_eventtrigger_lag{k8s_namespace_name="a", stoke_eventtrigger_name="good"}', values: 9000-10x30}
      - {series: 'stoke_eventtrigger_events_total{k8s_namespace_name="a", stoke_eventtrigger_name="bad", stoke_eventtrigger_event_result="DeadLetter"}', values: 0x24 1x5}
      - {series: 'stoke_eventtrigger_events_total{k8s_namespace_name="a", stoke_eventtrigger_name="good", stoke_eventtrigger_event_result="Delivered"}', values: 0+1x30}

      - {series: 'kn_workqueue_depth{name="long", instance="c"}', values: 500x30}
      - {series: 'kn_workqueue_depth{name="long-lanes", instance="c"}', values: 500x30}
      - {series: 'stoke_async_backlog_age_seconds{k8s_namespace_name="a", stoke_service_name="bad"}', values: 0+60x30}
      - {series: 'stoke_async_backlog_age_seconds{k8s_namespace_name="a", stoke_service_name="good"}', values: 500x30}
      - {series: 'stoke_async_dead_letters{k8s_namespace_name="a", stoke_service_name="bad"}', values: 1x30}
      - {series: 'stoke_async_dead_letters{k8s_namespace_name="a", stoke_service_name="good"}', values: 0x30}
      - {series: 'stoke_gateway_requests_total{http_response_status_code="429", error_type="calls-full"}', values: 0+1x30}
      - {series: 'kn_workqueue_depth{name="short", instance="c"}', values: 5x30}
      - {series: 'kn_workqueue_depth{name="not-ours", instance="o"}', values: 500x30}
    promql_expr_test:
      - expr: count without (alertstate, severity, k8s_namespace_name) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="StokeComponentDown", service_name="webhook"}'}
          - {value: 1, labels: '{alertname="StokeRequestsFail", stoke_service_name="bad"}'}
          - {value: 1, labels: '{alertname="StokeTargetMissing"}'}
          - {value: 1, labels: '{alertname="StokeRequestsQueue", stoke_service_name="bad"}'}
          - {value: 1, labels: '{alertname="StokeColdStartsSlow"}'}
          - {value: 1, labels: '{alertname="StokePoolEmpty", stoke_environment_name="empty"}'}
          - {value: 1, labels: '{alertname="StokeTimerRunsFail", stoke_timetrigger_name="bad"}'}
          - {value: 1, labels: '{alertname="StokeTimerRunsSkipped", stoke_timetrigger_name="bad"}'}
          - {value: 1, labels: '{alertname="StokeTimersLate"}'}
          - {value: 1, labels: '{alertname="StokeEventTriggerNotReady", stoke_eventtrigger_name="bad"}'}
          - {value: 1, labels: '{alertname="StokeEventsFallBehind", stoke_eventtrigger_name="bad"}'}
          - {value: 1, labels: '{alertname="StokeEventsFail", stoke_eventtrigger_name="bad"}'}
          - {value: 1, labels: '{alertname="StokeAsyncCallsWait", stoke_service_name="bad"}'}
          - {value: 1, labels: '{alertname="StokeDeadLetters", stoke_service_name="bad"}'}
          - {value: 1, labels: '{alertname="StokeAsyncCallsRefused", error_type="calls-full"}'}
          - {value: 1, labels: '{alertname="StokeControllerBehind", name="long"}'}

  - name: a cluster that is well
    interval: 1m
    input_series:
      - {series: 'target_info{k8s_namespace_name="stoke-system", service_name="gateway"}', values: 1x30}
      - {series: 'target_info{k8s_namespace_name="stoke-system", service_name="controller"}', values: 1x30}
      - {series: 'target_info{k8s_namespace_name="stoke-system", service_name="webhook"}', values: 1x30}
      - {series: 'stoke_gateway_requests_total{http_response_status_code="404", error_type="no-route"}', values: 0+1x30}
      - {series: 'stoke_gateway_cold_start_duration_seconds_bucket{le="10"}', values: 0+6x30}
      - {series: 'stoke_gateway_cold_start_duration_seconds_bucket{le="30"}', values: 0+10x30}
      - {series: 'stoke_gateway_cold_start_duration_seconds_bucket{le="+Inf"}', values: 0+10x30}
      - {series: 'stoke_timetrigger_run_lateness_seconds_bucket{le="10"}', values: 0+19x30}
      - {series: 'stoke_timetrigger_run_lateness_seconds_bucket{le="30"}', values: 0+20x30}
      - {series: 'stoke_timetrigger_run_lateness_seconds_bucket{le="+Inf"}', values: 0+20x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
