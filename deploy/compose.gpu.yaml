# docker compose -f deploy/compose.yaml -f deploy/compose.gpu.yaml up --build
services:
  worker:
    build:
      args: { DEVICE: cuda }
    environment:
      TEXTSIFT_WORKER__DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
