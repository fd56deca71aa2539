# bentofile.yaml with NVIDIA's libraries. BentoML's files cannot include one another.
service: bento.service:Everclass
description: An image classifier that keeps serving while it learns new classes.
include:
  - /bento/service.py
  - /core/everclass_core/**/*.py
  - /serving/everclass_serving/**/*.py
  - /serving/everclass_serving/console/*
python:
  requirements_txt: bento/requirements.gpu.txt
  lock_packages: false
envs:
  - name: BENTOML_DO_NOT_TRACK
    value: "True"
  - name: EVERCLASS_DEVICE
    value: cuda
