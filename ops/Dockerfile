# docker build -f ops/Dockerfile -t packshot .
# docker run -p 7400-7401:7400-7401 -v packshot:/data -e PACKSHOT_SEARCH_KEY -e PACKSHOT_WRITE_KEY packshot

FROM python:3.14-slim

COPY requirements.lock pyproject.toml README.md LICENSE /source/
COPY client /source/client
COPY cluster /source/cluster
COPY proto /source/proto
COPY shards /source/shards
COPY vision /source/vision
RUN pip install --no-cache-dir --constraint /source/requirements.lock /source && rm -r /source \
    && useradd --create-home packshot && install -d -o packshot /data

# The catalog, the model and the compiled kernels outlive the container.
ENV HF_HOME=/data/models NUMBA_CACHE_DIR=/data/kernels
USER packshot
VOLUME /data
EXPOSE 7400 7401
ENTRYPOINT ["packshot"]
CMD ["serve", "--data", "/data/catalog", "--host", "0.0.0.0"]
