# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
x-gpu: &gpu
  environment:
    EVERCLASS_DEVICE: cuda
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

services:
  service:
    <<: *gpu
    build:
      args:
        EXTRA_PACKAGES: onnxruntime-gpu[cuda,cudnn]
  worker:
    <<: *gpu
    build:
      args:
        TORCH_INDEX: https://pypi.org/simple
