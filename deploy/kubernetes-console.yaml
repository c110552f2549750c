# The review console and its PostgreSQL. Apply kubernetes.yaml first, whose configuration it shares, and then:
#   kubectl create secret generic textsift-database --from-literal=password="$(openssl rand -hex 24)"
#   kubectl apply -f kubernetes-console.yaml
#   kubectl exec -it deploy/textsift-console -- textsift console add-user NAME --role admin
# Put an Ingress with TLS before the Service, and keep /metrics and /readyz out of it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: textsift-console
spec:
  replicas: 1
  selector:
    matchLabels: { app: textsift-console }
  template:
    metadata:
      labels: { app: textsift-console }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8090" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # or the Services would set TEXTSIFT_ variables
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: console
          image: textsift:latest
          args: ["console", "serve", "--config", "/etc/textsift/textsift.toml", "--host", "0.0.0.0"]
          env:
            - { name: TEXTSIFT_CONSOLE__DATABASE, value: "postgresql://textsift@textsift-database/textsift" }
            - name: PGPASSWORD
              valueFrom: { secretKeyRef: { name: textsift-database, key: password } }
          envFrom:
            - secretRef: { name: textsift, optional: true }
          ports:
            - { name: http, containerPort: 8090 }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 1Gi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150 # a migration runs first
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 10
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: config, mountPath: /etc/textsift }
      volumes:
        - name: config
          configMap: { name: textsift }
---
apiVersion: v1
kind: Service
metadata:
  name: textsift-console
spec:
  selector: { app: textsift-console }
  ports:
    - { name: http, port: 8090, targetPort: http }
---
# With a database of your own, leave out the rest, and change TEXTSIFT_CONSOLE__DATABASE above.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: textsift-database
spec:
  serviceName: textsift-database
  selector:
    matchLabels: { app: textsift-database }
  template:
    metadata:
      labels: { app: textsift-database }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsUser: 999, runAsGroup: 999, fsGroup: 999, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: postgres
          image: postgres:17
          env:
            - { name: POSTGRES_USER, value: textsift }
            - { name: PGDATA, value: /var/lib/postgresql/data/textsift }
            - name: POSTGRES_PASSWORD
              valueFrom: { secretKeyRef: { name: textsift-database, key: password } }
          ports:
            - { name: postgres, containerPort: 5432 }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
          readinessProbe:
            exec: { command: ["pg_isready", "--host", "127.0.0.1", "--username", "textsift"] }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 20Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: textsift-database
spec:
  clusterIP: None
  selector: { app: textsift-database }
  ports:
    - { name: postgres, port: 5432 }
