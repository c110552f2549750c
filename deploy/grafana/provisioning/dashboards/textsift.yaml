apiVersion: 1
providers:
  - { name: textsift, type: file, options: { path: /dashboards } }
