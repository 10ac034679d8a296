# One agent on each node. Put an image of your own below: the static binary as /usr/bin/dawdle is all that it needs.
apiVersion: v1
kind: Namespace
metadata:
  name: dawdle
  labels:
    # The agent needs the host's processes and folders.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dawdle-agent
  namespace: dawdle
data:
  agent.toml: |
    all = true
    # The pod's own address, for Prometheus and the kubelet's probe.
    metrics = "0.0.0.0:9478"
    # slower_than = "250ms"
    # preset = ["postgres"]

    [labels]
    # cluster = "production"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dawdle-agent
  namespace: dawdle
  labels:
    app.kubernetes.io/name: dawdle-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: dawdle-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dawdle-agent
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9478"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: registry.example.com/dawdle:0.1.0
          command: [/usr/bin/dawdle, agent, --config, /etc/dawdle/agent.toml, --label, host=$(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9478
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 30
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 512Mi
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The runtime's own profile lets a container look only at others that have it too.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
            capabilities:
              drop: [ALL]
              # SYS_ADMIN is for nodes whose kernel.perf_event_paranoid is above 2, as on Debian and Ubuntu, and for probes
              # on nodes that have not mounted tracefs. On others the agent gives it up as it starts.
              add: [BPF, PERFMON, SYSLOG, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, IPC_LOCK, SYS_NICE, SYS_ADMIN]
          volumeMounts:
            - {name: config, mountPath: /etc/dawdle, readOnly: true}
            - {name: profiles, mountPath: /var/lib/dawdle}
            # Probes are defined here.
            - {name: tracefs, mountPath: /sys/kernel/tracing}
            # Only the names in these are read, for the pod and container labels.
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - name: config
          configMap: {name: dawdle-agent}
        - name: profiles
          hostPath: {path: /var/lib/dawdle, type: DirectoryOrCreate}
        - name: tracefs
          hostPath: {path: /sys/kernel/tracing}
        - name: pod-logs
          hostPath: {path: /var/log/pods}
        - name: container-logs
          hostPath: {path: /var/log/containers}
