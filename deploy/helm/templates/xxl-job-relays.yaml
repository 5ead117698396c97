{{- $url := printf "http://%s-web:%d" .Release.Name (int .Values.web.service.port) -}}
{{- range .Values.xxlJobRelays }}
{{- $args := list "--host" "0.0.0.0" "--port" "8080" }}
{{- with .admin }}
{{- $args = concat $args (list "--admin" .) }}
{{- end }}
{{- $values := merge (deepCopy .) (dict "service" (dict "type" "ClusterIP" "port" 8080)) }}
{{- $role := dict "root" $ "role" "relay" "values" $values "command" "xtimer-xxl-job-relay" "args" $args "port" 8080 }}
{{- $role = merge $role (dict "replicas" .replicas "settings" (dict "XTIMER_URL" $url)) }}
---
{{ include "xtimer.deployment" $role }}
---
{{ include "xtimer.service" $role }}
{{- end }}
