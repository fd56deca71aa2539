FROM python:3.11.14-slim-bookworm

# torch.compile builds code at run time, and so do a few of torch's ordinary operators on CUDA.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*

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
