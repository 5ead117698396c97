FROM python:3.12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends build-essential pkg-config libmariadb-dev
RUN python -m venv /opt/xtimer
COPY . /src
WORKDIR /src
# xtimer's extras, with commas between them, and further packages, such as examples/xxl-job.
ARG EXTRAS=mysql
ARG PLUGINS=
# The pinned versions, with xtimer itself installed from its wheel and not in place.
RUN grep -v '^-e' requirements.txt > /tmp/pins.txt \
    && /opt/xtimer/bin/pip install --no-cache-dir -c /tmp/pins.txt ".[mysql,oidc,$EXTRAS]" $PLUGINS

FROM python:3.12-slim
RUN apt-get update && apt-get install -y --no-install-recommends libmariadb3 \
    && rm -rf /var/lib/apt/lists/* && useradd --create-home --uid 1000 xtimer
COPY --from=build /opt/xtimer /opt/xtimer
ENV PATH=/opt/xtimer/bin:$PATH PYTHONUNBUFFERED=1
# A number, because Kubernetes cannot tell from a name that the user is not root.
USER 1000
WORKDIR /home/xtimer
ENTRYPOINT ["xtimer"]
