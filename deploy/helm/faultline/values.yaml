image:
  # Build it from deploy/Containerfile, and push it where the nodes can pull it.
  repository: localhost/faultline
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Flags of `faultline run`, without their dashes. A list repeats the flag.
settings:
  escalate: fatal
  quota: 256M
  # pod-escalate: hang,repeat
  # webhook: http://alertmanager.monitoring:9093/api/v2/alerts
  # webhook-format: alertmanager

# A Secret whose key `token` goes to the webhook as a bearer token.
webhookTokenSecret: ""

# Where each node keeps its evidence.
stateDir: /var/lib/faultline

# Marks a node after a hardware fault in the kernel log, or with "any" also on a job's word, as Ascend needs.
# It needs the right to patch the status of nodes.
nodeCondition: true

# Reads Xids. Only a privileged container may open /dev/kmsg, so a small one relays it to the agent.
kernelLog: true

# Only a privileged container may open GPUs that it was not given. cuda-gdb needs them to read a device's state:
# for `arm`, and for the steps `repeat` and `device`.
privileged: false

# Turn this on if a node runs Linux 5.10, where the agent needs CAP_SYS_RESOURCE to load its BPF maps.
linux510: false

port: 9835

# These need the Prometheus Operator, which picks them by their labels.
podMonitor: {enabled: false, labels: {}}
prometheusRule: {enabled: false, labels: {}}
# A ConfigMap for Grafana's sidecar.
dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

# Debuggers count against the limits, and a job stays held while one is throttled.
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {cpu: "4", memory: 4Gi}

nodeSelector: {}
affinity: {}
tolerations:
  - operator: Exists
priorityClassName: ""

# For the plain manifest. Helm has --create-namespace.
createNamespace: false
