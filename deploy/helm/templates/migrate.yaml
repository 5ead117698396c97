{{- /* A Job cannot be changed or run again, so each upgrade names a new one. `helm template` counts no revisions. */ -}}
{{- $id := list .Release.Revision .Chart.Version .Values | toJson | sha256sum | trunc 8 -}}
{{- $name := printf "%s-migrate-%s" (trunc 46 .Release.Name) $id -}}
{{- $role := dict "root" . "role" "migrate" "name" $name "values" .Values.migrate "args" (list "migrate") -}}
# No hook: one before the upgrade would wait for the old pods, and one after it for new pods that wait for it.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "xtimer.metadata" $role | nindent 2 }}
spec:
  # Each try waits a minute for the old pods, so there is one more for each minute that they may take.
  backoffLimit: {{ div .Values.shutdownGraceSeconds 60 | add 6 }}
  template:
    {{- include "xtimer.pod" $role | nindent 4 }}
