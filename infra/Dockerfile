# Build from the repository's root: docker build -f infra/Dockerfile .
FROM python:3.13-slim
COPY pyproject.toml setup.cfg README.md /source/
COPY sql /source/sql
COPY src /source/src
RUN pip install --no-cache-dir /source && rm -rf /source
USER nobody
EXPOSE 8082
# Every interface of the container. The compose file publishes them on the host's loopback only.
CMD ["opsim", "--host", "0.0.0.0"]
