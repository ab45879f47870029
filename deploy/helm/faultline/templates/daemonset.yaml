apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "faultline.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "faultline.selector" . | nindent 6 }}
  # The old agent stops only once the new one is watching, so no fault falls between them.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- include "faultline.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "faultline.config" . | sha256sum }}
        kubectl.kubernetes.io/default-container: agent
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.port | quote }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      # The agent sees only the processes of its own PID namespace.
      hostPID: true
      {{- range $name := list "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
      {{- with index $.Values $name }}
      {{- dict $name . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      {{- dict "imagePullSecrets" . | toYaml | nindent 6 }}
      {{- end }}
      {{- if .Values.kernelLog }}
      initContainers:
        - name: kernel-log-fifo
          {{- include "faultline.image" . | nindent 10 }}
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
          {{- include "faultline.image" . | nindent 10 }}
          args: [__kmsg-relay, /kernel-log/kmsg]
          restartPolicy: Always
          securityContext:
            # Opens /dev/kmsg, and then runs as nobody.
            privileged: true
            readOnlyRootFilesystem: true
          resources: *small
          volumeMounts:
            - {name: kernel-log, mountPath: /kernel-log}
      {{- end }}
      containers:
        - name: agent
          {{- include "faultline.image" . | nindent 10 }}
          args:
            - run
            - --config=/etc/faultline/faultline.conf
            - --kubernetes
            - --node=$(NODE_NAME)
            - --node-condition={{ if eq (toString .Values.nodeCondition) "any" }}any{{ else if .Values.nodeCondition }}on{{ else }}off{{ end }}
            - --listen=:{{ .Values.port }}
            - --kmsg={{ ternary "/kernel-log/kmsg" "/dev/null" .Values.kernelLog }}
            # In place of a mount of the runtime's folders, which would keep other pods' mounts busy.
            - --host-root=/proc/1/root
            {{- if .Values.webhookTokenSecret }}
            - --webhook-token=/etc/faultline-webhook/token
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: {{ .Values.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            readOnlyRootFilesystem: true
            {{- if .Values.privileged }}
            privileged: true
            {{- else }}
            # The runtimes' own profiles forbid mounts, and tracing a process of another container.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            # Under a filter of its own, the agent cannot copy a job's to that job's debugger.
            seccompProfile: {type: {{ if index .Values.settings "image-debugger" }}Unconfined{{ else }}RuntimeDefault{{ end }}}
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
                {{- if .Values.linux510 }}
                - SYS_RESOURCE  # lifts the limit on locked memory, which BPF maps count against before Linux 5.11
                {{- end }}
            {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/faultline}
            - {name: config, mountPath: /etc/faultline, readOnly: true}
            {{- if .Values.kernelLog }}
            - {name: kernel-log, mountPath: /kernel-log}
            {{- end }}
            {{- if .Values.webhookTokenSecret }}
            - {name: webhook, mountPath: /etc/faultline-webhook, readOnly: true}
            {{- end }}
      volumes:
        # Evidence outlives the pod. This is the only path of the host that is mounted.
        - name: state
          hostPath: {path: {{ .Values.stateDir | quote }}, type: DirectoryOrCreate}
        - name: config
          configMap: {name: {{ .Release.Name }}}
        {{- if .Values.kernelLog }}
        - name: kernel-log
          emptyDir: {}
        {{- end }}
        {{- with .Values.webhookTokenSecret }}
        - name: webhook
          secret: {secretName: {{ . | quote }}}
        {{- end }}
