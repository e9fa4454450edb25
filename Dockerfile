# Two images: `training` is all of megusta, and `serving`, the default, holds no TensorFlow.
# The extra `s3` brings the drivers for both PostgreSQL and buckets.
FROM python:3.11-slim-bookworm AS base
ENV VIRTUAL_ENV=/opt/megusta PATH=/opt/megusta/bin:$PATH MEGUSTA_HOME=/var/lib/megusta/home

FROM base AS source
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /source
COPY . .

FROM source AS training-packages
RUN uv venv "$VIRTUAL_ENV" \
	&& uv pip install --constraint requirements.txt ".[s3]"

FROM source AS serving-packages
RUN uv venv "$VIRTUAL_ENV" \
	&& uv pip install --constraint requirements.txt "./serving[s3]"

FROM base AS running
RUN useradd --uid 1000 --create-home --home-dir /var/lib/megusta megusta
USER 1000
WORKDIR /var/lib/megusta
ENTRYPOINT ["megusta"]

FROM running AS training
# implicit, whose models are the report's baselines, is linked to the system's OpenMP.
USER root
RUN apt-get update \
	&& apt-get install --yes --no-install-recommends libgomp1=12.* \
	&& rm -rf /var/lib/apt/lists/*
USER 1000
COPY --from=training-packages /opt/megusta /opt/megusta
CMD ["train", "/data"]

FROM running AS serving
COPY --from=serving-packages /opt/megusta /opt/megusta
EXPOSE 8000
HEALTHCHECK --start-period=90s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["serve", "--host", "0.0.0.0"]
