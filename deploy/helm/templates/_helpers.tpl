{{/*
Each template takes a dict with `root`, `role` and `values`, which is that role's or group's part of the values.
Those that make a pod also take `args`, and a server's take `port`. A `name` replaces the usual one.
A `command` replaces xtimer, and that pod has `values.existingSecret` and `settings` in place of xtimer's.
*/}}

{{- define "xtimer.name" -}}
{{- $name := .name | default (list .root.Release.Name .role .values.name | compact | join "-") -}}
{{- /* A Service's name, like a host's, has at most 63 characters. */ -}}
{{ gt (len $name) 63 | ternary (printf "%s-%s" (trunc 54 $name) (sha256sum $name | trunc 8)) $name | quote }}
{{- end }}

{{/* Kubernetes takes only text. `quote` alone would write a million as 1e+06. */}}
{{- define "xtimer.text" -}}
{{ kindIs "string" . | ternary . (toJson .) | quote }}
{{- end }}

{{- define "xtimer.texts" -}}
{{- range $key, $value := . }}
    {{ quote $key }}: {{ include "xtimer.text" $value }}
{{- end }}
{{- end }}

{{- define "xtimer.selector" -}}
app.kubernetes.io/name: xtimer
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- with .values.name }}
xtimer/group: {{ quote . }}
{{- end }}
{{- end }}

{{- define "xtimer.metadata" -}}
name: {{ include "xtimer.name" . }}
labels:
  {{- include "xtimer.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{- define "xtimer.pod" -}}
{{- $all := .root.Values -}}
{{- $repository := required "Set image.repository to where you pushed xtimer's image." $all.image.repository -}}
{{- $tag := required "Set image.tag to the tag of xtimer's image." $all.image.tag -}}
{{- $secret := required "Set existingSecret to the name of the Secret with xtimer's settings." $all.existingSecret -}}
metadata:
  labels:
    {{- include "xtimer.selector" . | nindent 4 }}
  {{- with $all.podAnnotations }}
  annotations:
    {{- include "xtimer.texts" . }}
  {{- end }}
spec:
  restartPolicy: {{ eq .role "migrate" | ternary "Never" "Always" }}
  # After its calls, a worker still has to write their results.
  terminationGracePeriodSeconds: {{ add $all.shutdownGraceSeconds 15 }}
  # A Service named xtimer-database, say, would set variables that begin with XTIMER_.
  enableServiceLinks: false
  automountServiceAccountToken: false
  securityContext:
    # The Dockerfile's user.
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "xtimer.selector" . | nindent 10 }}
  {{- with $all.nodeSelector }}
  nodeSelector:
    {{- include "xtimer.texts" . }}
  {{- end }}
  {{- range $key := list "imagePullSecrets" "tolerations" }}
  {{- with get $all $key }}
  {{ $key }}:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- with $all.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  containers:
    - name: {{ .role }}
      image: {{ printf "%s:%s" $repository $tag | quote }}
      imagePullPolicy: {{ $all.image.pullPolicy }}
      {{- with .command }}
      command: [{{ . }}]
      {{- end }}
      args: {{ toJson .args }}
      envFrom:
        - secretRef:
            name: {{ .values.existingSecret | default $secret | quote }}
      env:
        - name: XTIMER_SHUTDOWN_GRACE
          value: {{ int $all.shutdownGraceSeconds }}s
        {{- range $name, $value := .settings | default $all.settings }}
        {{- if eq $name "XTIMER_SHUTDOWN_GRACE" }}
        {{- fail "Set shutdownGraceSeconds instead of XTIMER_SHUTDOWN_GRACE, so that Kubernetes waits long enough." }}
        {{- end }}
        - name: {{ quote $name }}
          value: {{ include "xtimer.text" $value }}
        {{- end }}
      resources: {{ .values.resources | default dict | toJson }}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        # So a Secret without a database stops the pod, which would otherwise use a SQLite file of its own.
        readOnlyRootFilesystem: true
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- with $all.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .port }}
      ports:
        - {name: http, containerPort: {{ . }}}
      {{- end }}
      {{- if eq .role "web" }}
      # It opens its port only once the database answers and is migrated, however long that takes.
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 1000000
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 10
        timeoutSeconds: 10
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      lifecycle:
        # Requests still arrive until every node has heard that the pod is leaving.
        preStop:
          exec: {command: [sleep, "5"]}
      {{- else if .command }}
      readinessProbe:
        tcpSocket: {port: http}
      {{- else if ne .role "migrate" }}
      # Never a liveness probe: it fails while the database is away, and a worker then holds unwritten results.
      readinessProbe:
        exec: {command: [xtimer, alive, {{ .role }}]}
        initialDelaySeconds: 5
        periodSeconds: 30
        timeoutSeconds: 20
      {{- end }}
{{- end }}

{{- define "xtimer.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "xtimer.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .replicas }}
  strategy:
    {{- if .root.Values.rollingUpdate }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- else }}
    # The migration waits for the old pods to go, and the new pods wait for the migration.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "xtimer.selector" . | nindent 6 }}
  template:
    {{- include "xtimer.pod" . | nindent 4 }}
{{- end }}

{{- define "xtimer.service" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "xtimer.metadata" . | nindent 2 }}
spec:
  type: {{ .values.service.type }}
  selector:
    {{- include "xtimer.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .values.service.port }}, targetPort: http}
{{- end }}

{{/* One Deployment for each of `groups`, which runs `command`. */}}
{{- define "xtimer.groups" -}}
{{- $names := list }}
{{- range .groups }}
{{- if has .name $names }}
{{- fail (printf "Two groups of %ss are named %s: give each its own name." $.role .name) }}
{{- end }}
{{- $names = append $names .name }}
{{- $args := list $.command }}
{{- range .databases }}
{{- $args = concat $args (list "--database" .) }}
{{- end }}
---
{{ include "xtimer.deployment" (dict "root" $.root "role" $.role "values" . "args" $args "replicas" .replicas) }}
{{- end }}
{{- end }}
