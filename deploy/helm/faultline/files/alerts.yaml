groups:
  - name: faultline-jobs
    rules:
      # Of all the nodes on which a job has failed, only the first speaks. A stall is declared minutes after its
      # cause, so it comes first only if nothing else has happened.
      - alert: FaultlineJobFailed
        expr: |
          bottomk by (namespace, workload) (1,
            min by (namespace, workload, pod, node, incident, kind, blame, cause) (
              faultline_recent_incident_timestamp_seconds{class="failure"}
            )
          ) > time() - 900
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.workload }} failed: {{ $labels.cause }}"
          description: "Blame: {{ $labels.blame }}. On {{ $labels.node }}, run: faultline why {{ $labels.incident }}"
      - alert: FaultlineHardwareFault
        expr: |
          bottomk by (node) (1,
            min by (node, incident, cause) (faultline_recent_incident_timestamp_seconds{class="device"})
          )
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }}: {{ $labels.cause }}"
          description: "No job has failed of it yet. On the node, run: faultline why {{ $labels.incident }}"
      - alert: FaultlineHardwareNotice
        expr: |
          bottomk by (node) (1,
            min by (node, incident, cause) (faultline_recent_incident_timestamp_seconds{class="notice"})
          )
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}: {{ $labels.cause }}"
          description: "The device is not known to have failed. On the node, run: faultline why {{ $labels.incident }}"
      # The job's own alert may come from another node, and goes to another team.
      - alert: FaultlineNetworkFault
        expr: |
          bottomk by (node) (1,
            min by (node, incident, cause) (faultline_recent_incident_timestamp_seconds{blame="network"})
          ) > time() - 900
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}: {{ $labels.cause }}"
          description: "On the node, run: faultline why {{ $labels.incident }}"
      - alert: FaultlineJobWarning
        expr: |
          bottomk by (namespace, workload) (1,
            min by (namespace, workload, node, incident, kind, cause) (
              faultline_recent_incident_timestamp_seconds{class="warning"}
            )
          ) > time() - 900
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }}: {{ $labels.cause }}"
          description: "On {{ $labels.node }}, run: faultline why {{ $labels.incident }}"
  - name: faultline-agents
    rules:
      - alert: FaultlineAgentDown
        expr: up == 0 and on (job, instance) max_over_time(faultline_build_info[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} does not answer, so its node may be unwatched."
      - alert: FaultlineBlind
        expr: faultline_blind + faultline_switched_off > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} sees no results of driver calls, or is switched off."
      - alert: FaultlineLosingEvents
        expr: increase(faultline_lost_events_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} drops events ({{ $labels.cause }})."
      - alert: FaultlineCannotStore
        expr: faultline_store_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} cannot write its store, so its incidents are only in its log."
      - alert: FaultlineCannotDeliver
        expr: faultline_outbox_pending_messages > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Messages wait in the {{ $labels.outbox }} outbox at {{ $labels.instance }}. Its log says why."
      - alert: FaultlineLosingMessages
        expr: increase(faultline_outbox_dropped_total[15m]) > 0 or increase(faultline_dropped_notices_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} could not announce an incident that it has stored."
      - alert: FaultlineLostKubernetes
        expr: faultline_kubernetes_connected == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} cannot follow its pods, and so misses their annotations."
      - alert: FaultlineBadConfig
        expr: faultline_config_last_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} refused its settings, and will not start again with them."
