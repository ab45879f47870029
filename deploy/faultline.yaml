---
# Source: faultline/templates/config.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: faultline
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# Source: faultline/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: faultline
  namespace: faultline
  labels:
    app.kubernetes.io/name: faultline
    app.kubernetes.io/instance: faultline
---
# Source: faultline/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: faultline
  namespace: faultline
  labels:
    app.kubernetes.io/name: faultline
    app.kubernetes.io/instance: faultline
data:
  faultline.conf: |
    escalate = "fatal"
    quota = "256M"

---
# Source: faultline/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: faultline
rules:
  # Owners and annotations. Each agent asks only for its own node's pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
  # An Event for each incident, patched when that is revised.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # The AcceleratorFault condition. A cordon or a taint is in the spec, which this cannot change.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
# Source: faultline/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: faultline
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: faultline
subjects:
  - kind: ServiceAccount
    name: faultline
    namespace: faultline

---
# Source: faultline/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: faultline
  namespace: faultline
  labels:
    app.kubernetes.io/name: faultline
    app.kubernetes.io/instance: faultline
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: faultline
      app.kubernetes.io/instance: faultline
  # The old agent stops only once the new one is watching, so no fault falls between them.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: faultline
        app.kubernetes.io/instance: faultline
      annotations:
        checksum/config: c0f506421a489e2ae0afd2852cd95e881a02ce7d0f2c0548de89e167ce74ba05
        kubectl.kubernetes.io/default-container: agent
        prometheus.io/scrape: "true"
        prometheus.io/port: "9835"
    spec:
      serviceAccountName: faultline
      # The agent sees only the processes of its own PID namespace.
      hostPID: true
      tolerations:
      - operator: Exists
      initContainers:
        - name: kernel-log-fifo
          image: "localhost/faultline:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [__kmsg-fifo, /kernel-log/kmsg]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: &small
            requests: {cpu: 1m, memory: 8Mi}
            limits: {cpu: 500m, memory: 64Mi}
          volumeMounts:
            - {name: kernel-log, mountPath: /kernel-log}
        - name: kernel-log
          image: "localhost/faultline:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [__kmsg-relay, /kernel-log/kmsg]
          restartPolicy: Always
          securityContext:
            # Opens /dev/kmsg, and then runs as nobody.
            privileged: true
            readOnlyRootFilesystem: true
          resources: *small
          volumeMounts:
            - {name: kernel-log, mountPath: /kernel-log}
      containers:
        - name: agent
          image: "localhost/faultline:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/faultline/faultline.conf
            - --kubernetes
            - --node=$(NODE_NAME)
            - --node-condition=on
            - --listen=:9835
            - --kmsg=/kernel-log/kmsg
            # In place of a mount of the runtime's folders, which would keep other pods' mounts busy.
            - --host-root=/proc/1/root
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: 9835}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              cpu: "4"
              memory: 4Gi
            requests:
              cpu: 10m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            readOnlyRootFilesystem: true
            # The runtimes' own profiles forbid mounts, and tracing a process of another container.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            # Under a filter of its own, the agent cannot copy a job's to that job's debugger.
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN     # loads BPF; enters a job's namespaces and builds the debugger's root
                - SYS_CHROOT    # enters that root
                - SYS_PTRACE    # reads and debugs other users' processes
                - KILL          # resumes a held process
                - SETUID        # gives helpers and the debugger the job's user, or nobody's
                - SETGID        # and its groups
                - SETPCAP       # takes their capabilities away
                - DAC_OVERRIDE  # reads a job's libraries, logs and cores, and the runtime's records
                - CHOWN         # gives a job the folder through which cuda-gdb talks to it
                - IPC_LOCK      # maps a perf ring for each CPU
          volumeMounts:
            - {name: state, mountPath: /var/lib/faultline}
            - {name: config, mountPath: /etc/faultline, readOnly: true}
            - {name: kernel-log, mountPath: /kernel-log}
      volumes:
        # Evidence outlives the pod. This is the only path of the host that is mounted.
        - name: state
          hostPath: {path: "/var/lib/faultline", type: DirectoryOrCreate}
        - name: config
          configMap: {name: faultline}
        - name: kernel-log
          emptyDir: {}
