# docs/deployment.md says how to start it. Secrets come from .env beside this file, the rest from node.toml.
name: pulmonode

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  ulimits: {core: 0}
  logging: {driver: local}

x-pulmonode: &pulmonode
  <<: *confined
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile}

x-shared-settings: &shared-settings
  PULMONODE_LOG_FORMAT: json
  PULMONODE_BROKER__URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  PULMONODE_WORKER__TOKEN: ${WORKER_TOKEN:?set it in .env}

services:
  node:
    <<: *pulmonode
    command: [serve]
    environment:
      <<: *shared-settings
      PULMONODE_CONFIG: /etc/pulmonode/node.toml
    volumes:
      - data:/var/lib/pulmonode
      - ./node.toml:/etc/pulmonode/node.toml:ro
    ports:
      - ${DICOM_ADDRESS:-127.0.0.1}:11112:11112
      - ${WEB_ADDRESS:-127.0.0.1}:8104:8104
    networks: [hospital, work]
    depends_on: [redis]
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8104/healthz')"]
      interval: 15s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *pulmonode
    command: [worker]
    environment:
      <<: *shared-settings
      PULMONODE_WORKER__NODE_URL: http://node:8104
      PULMONODE_WORKER__THREADS: ${WORKER_THREADS:-2}
    networks: [work]
    depends_on: [node, redis]
    stop_grace_period: 120s
    deploy:
      replicas: ${WORKERS:-2}

  # It only wakes workers, so it keeps nothing.
  redis:
    <<: *confined
    image: redis:7.2-alpine
    user: redis
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    networks: [work]

  # A PACS to try things with, and the OHIF viewer: docker compose --profile pacs up
  orthanc:
    profiles: [pacs]
    image: orthancteam/orthanc:25.4.0
    restart: unless-stopped
    environment:
      DICOM_WEB_PLUGIN_ENABLED: "true"
      OHIF_PLUGIN_ENABLED: "true"
      ORTHANC__DICOM_AET: ORTHANC
      ORTHANC__DICOM_MODALITIES: '{"pulmonode": ["PULMONODE", "node", 11112]}'
      ORTHANC__AUTHENTICATION_ENABLED: "true"
      ORTHANC__REGISTERED_USERS: '{"admin": "${ORTHANC_PASSWORD:?set it in .env}"}'
    volumes:
      - orthanc:/var/lib/orthanc/db
    ports:
      - 127.0.0.1:8042:8042
    networks: [hospital]

networks:
  hospital:
    ipam:
      config:
        - subnet: 172.30.104.0/24 # node.toml lets it call
  work:
    internal: true # workers and Redis can reach the node, and nothing beyond it

volumes:
  data:
  orthanc:
