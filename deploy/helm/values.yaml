# See docs/deploying.md.

image:
  # Both are required. Build the image from xtimer's Dockerfile, and push it to your own registry.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required. Each key of this Secret becomes a variable of every process. It must hold at least
# XTIMER_DATABASE_URL, XTIMER_BROKER_URL and XTIMER_SECRET_KEY.
existingSecret: ""

# Variables that are not secret, such as XTIMER_PUBLIC_URL. They override the Secret's.
settings: {}

# How long a stopping worker waits for its calls. Kubernetes waits 15 s longer before it kills a pod.
shutdownGraceSeconds: 30

# Stops an old pod only once a new one is ready. For an upgrade with no migration: one with a migration is refused.
rollingUpdate: false

migrate:
  resources: {}

web:
  replicas: 2
  processes: 2
  resources: {}
  service:
    type: ClusterIP
    port: 8000

# Each group is one Deployment. A group without `databases` serves every database.
dispatchers:
  - name: all
    replicas: 2
    databases: []
    resources: {}

workers:
  - name: all
    replicas: 2
    databases: []
    resources: {}

beat:
  resources: {}

flower:
  # It needs XTIMER_FLOWER_PASSWORD in the Secret.
  enabled: false
  resources: {}
  service:
    type: ClusterIP
    port: 5555

# One for each app that runs XXL-JOB's jobs. The image needs the plugin: see examples/xxl-job.
# Its own Secret holds XTIMER_API_KEY and XXL_JOB_ACCESS_TOKEN. `admin`, `service` and `resources` are optional.
#   - {name: shop, replicas: 2, existingSecret: shop-relay, admin: "http://xxl-job-admin:8080/xxl-job-admin"}
xxlJobRelays: []

# These go into every pod as they are. Volumes are for files that a setting names, such as a CA's certificate.
volumes: []
volumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
