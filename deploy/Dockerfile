# From the repository's root: docker build -f deploy/Dockerfile -t IMAGE .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY . /source
RUN python -m venv /opt/akelb && /opt/akelb/bin/pip install --no-cache-dir "/source[heat]"

FROM ${BASE}
COPY --from=build /opt/akelb /opt/akelb
ENV PATH=/opt/akelb/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
# A number, because the kubelet cannot check a name against runAsNonRoot.
USER 65532:65532
EXPOSE 9090
ENTRYPOINT ["akelb"]
CMD ["run"]
