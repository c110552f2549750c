# docker build -t textsift .                          for a CPU
# docker build -t textsift --build-arg DEVICE=cuda .  for an NVIDIA GPU
# BASE may be any Debian image that has Python 3.11 or later as `python`, with its venv module.
ARG BASE=python:3.12-slim
FROM $BASE AS build
ARG DEVICE=cpu
ENV PATH=/opt/textsift/bin:$PATH
COPY pyproject.toml constraints.txt README.md /src/
COPY textsift /src/textsift
RUN python -m venv /opt/textsift && pip install --no-cache-dir uv
# torch's usual build is the one for CUDA. Its build for CPUs is some gigabytes smaller.
RUN uv pip install --python /opt/textsift/bin/python --no-cache --compile-bytecode --constraints /src/constraints.txt \
    $([ "$DEVICE" = cuda ] || echo --torch-backend cpu) "/src[msk]"
# Classifying one post downloads the encoder, so that the image starts offline.
RUN echo hello | HF_HOME=/opt/textsift/hub textsift classify --device cpu && chmod -R a+rX /opt/textsift/hub

# It needs no C compiler: where Triton finds none, torch uses its own kernels.
FROM $BASE
COPY --from=build /opt/textsift /opt/textsift
RUN useradd --uid 10001 --create-home textsift
USER 10001
ENV PATH=/opt/textsift/bin:$PATH HF_HOME=/opt/textsift/hub HF_HUB_OFFLINE=1 TEXTSIFT_HTTP__HOST=0.0.0.0
# Where GKE mounts the NVIDIA driver's libraries.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# The API stays off until it is given a port, and on this host it then needs keys.
ENV TEXTSIFT_API__HOST=0.0.0.0
EXPOSE 9464 8080
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz', timeout=5)"]
ENTRYPOINT ["textsift"]
CMD ["run"]
