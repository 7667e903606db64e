# From the root of the checkout: docker build --file deploy/docker/Dockerfile --tag pulmonode .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY . /source
RUN python -m venv /opt/pulmonode \
    && /opt/pulmonode/bin/pip install --no-cache-dir --constraint /source/requirements.lock /source

FROM ${BASE}
RUN useradd --uid 10104 --user-group --no-create-home --shell /usr/sbin/nologin pulmonode \
    && install --directory --owner pulmonode --group pulmonode --mode 0700 /var/lib/pulmonode
COPY --from=build /opt/pulmonode /opt/pulmonode
ENV PATH=/opt/pulmonode/bin:$PATH PULMONODE_DATA_DIR=/var/lib/pulmonode
USER 10104:10104
WORKDIR /var/lib/pulmonode
EXPOSE 8104 11112
ENTRYPOINT ["pulmonode"]
CMD ["serve"]
