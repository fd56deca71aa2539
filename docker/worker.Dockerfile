FROM python:3.11.14-slim-bookworm

WORKDIR /source
# torch first, so that a change of the source does not download it again.
COPY constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt torch torchvision timm
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --uid 10001 --create-home everclass && install --directory --owner everclass /var/lib/everclass

USER 10001
WORKDIR /var/lib/everclass
ENV EVERCLASS_WORK_DIR=/var/lib/everclass HF_HOME=/var/lib/everclass/huggingface
CMD ["everclass", "worker"]
