# The sidecar alone. compose.yaml pairs it with SillyTavern.
FROM python:3.13-slim

WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY st_bridge st_bridge
COPY st_extension st_extension
RUN pip install --no-cache-dir . \
    && useradd --uid 1000 --create-home bridge \
    && install -d -o bridge /data

USER 1000
WORKDIR /data
ENV ST_BRIDGE_HOME=/data PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8080

HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["st-bridge"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8080"]
