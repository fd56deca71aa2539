# From the repository's root: bentoml build -f bento/bentofile.yaml .
service: bento.service:Everclass
description: An image classifier that keeps serving while it learns new classes.
# A list of what goes in, because BentoML ignores .gitignore and would pack a .env or a data folder.
include:
  - /bento/service.py
  - /core/everclass_core/**/*.py
  - /serving/everclass_serving/**/*.py
  - /serving/everclass_serving/console/*
python:
  requirements_txt: bento/requirements.txt
  lock_packages: false
envs:
  - name: BENTOML_DO_NOT_TRACK
    value: "True"
