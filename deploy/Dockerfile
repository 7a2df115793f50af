# From the repository's root:
#   docker build -f deploy/Dockerfile -t cohort .
#   docker build -f deploy/Dockerfile -t cohort:gpu --build-arg EXTRAS=s3,gpu .
FROM python:3.14-slim

ARG EXTRAS=s3
COPY . /source
RUN pip install --no-cache-dir "/source[${EXTRAS}]" \
    && rm -r /source \
    && useradd --create-home --uid 1000 cohort

ARG RUN_AS=1000
USER ${RUN_AS}
WORKDIR /home/cohort
# No entry point: the same image runs `cohort`, `dask scheduler` and `dask worker`.
CMD ["cohort", "--help"]
