FROM python:3.11.14-slim-bookworm

# torch.compile builds code at run time, and so do a few of torch's ordinary operators on CUDA.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*

WORKDIR /source
# The libraries come first, so that a change of the source does not download them again.
COPY constraints.txt bento/requirements.txt ./
# PyPI's torch for Linux brings gigabytes of CUDA. For a GPU: https://pypi.org/simple.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --constraint constraints.txt --index-url "$TORCH_INDEX" --no-deps torch torchvision \
    && pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt timm
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --uid 10001 --create-home everclass && install --directory --owner everclass /var/lib/everclass

USER 10001
WORKDIR /var/lib/everclass
ENV EVERCLASS_WORK_DIR=/var/lib/everclass HF_HOME=/var/lib/everclass/huggingface
CMD ["everclass", "worker"]
