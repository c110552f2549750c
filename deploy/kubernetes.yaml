# Build the image with DEVICE=cuda, push it, and put its name and your broker's address below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: textsift
data:
  textsift.toml: |
    [kafka]
    bootstrap = "kafka:9092"

    [worker]
    device = "cuda"
    processes = 4

    # For verdicts over HTTP:  kubectl create secret generic textsift-api --from-file=keys
    # [api]
    # port = 8080
    # keys_file = "/etc/textsift-api/keys"

    [log]
    format = "json"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: textsift
spec:
  replicas: 1 # with more, give them a Valkey in context.url, or each sees only its part of a wave
  strategy:
    # An old pod stops first, so that a roll-out needs no spare GPU. Posts wait in Kafka meanwhile,
    # but calls to the API cannot: give it two replicas or more.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  selector:
    matchLabels: { app: textsift }
  template:
    metadata:
      labels: { app: textsift }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      terminationGracePeriodSeconds: 30 # the worker needs 10
      automountServiceAccountToken: false
      enableServiceLinks: false # or a Service named textsift would set TEXTSIFT_ variables
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: worker
          image: textsift:latest
          args: ["run", "--config", "/etc/textsift/textsift.toml"]
          envFrom:
            # For instance TEXTSIFT_KAFKA__OPTIONS__SASL_PLAIN_PASSWORD.
            - secretRef: { name: textsift, optional: true }
          ports:
            - { name: http, containerPort: 9464 }
            - { name: api, containerPort: 8080 }
          resources:
            requests: { cpu: "4", memory: 10Gi }
            limits: { memory: 10Gi, nvidia.com/gpu: 1 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          # With the API on, use `tcpSocket: { port: api }` here, so that calls go on while Kafka is down.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          lifecycle:
            # So that the Service stops sending calls before the port closes.
            preStop: { exec: { command: ["sleep", "5"] } }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: config, mountPath: /etc/textsift }
            - { name: api-keys, mountPath: /etc/textsift-api, readOnly: true }
      volumes:
        - name: config
          configMap: { name: textsift }
        - name: api-keys
          secret: { secretName: textsift-api, optional: true }
---
apiVersion: v1
kind: Service
metadata:
  name: textsift-api
spec:
  selector: { app: textsift }
  ports:
    - { name: api, port: 8080, targetPort: api }
