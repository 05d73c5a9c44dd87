# A server and its workers on one host. To spread them, run the worker service on each machine that
# mounts the storage. Set PHOTOS, DERIVED, PROOFSHEET_TOKEN and REDIS_PASSWORD first.
x-proofsheet: &proofsheet
  build: ..
  depends_on: [redis]
  cap_drop: [ALL]
  environment:
    PROOFSHEET_REDIS: redis://:${REDIS_PASSWORD:?}@redis:6379
    PROOFSHEET_TOKEN: ${PROOFSHEET_TOKEN:?}
  volumes:
    - ${PHOTOS:?}:/originals:ro
    - ${DERIVED:?}:/derived

services:
  redis:
    image: redis:7
    # Nothing is kept on disk: senders put lost jobs back.
    command: [redis-server, --save, "", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD:?}"]
    restart: unless-stopped

  serve:
    <<: *proofsheet
    command: [serve, /originals, --host, 0.0.0.0]
    ports: ["127.0.0.1:4700:4700"]
    restart: unless-stopped

  worker:
    <<: *proofsheet
    command: [worker, --root, /originals, --originals, /originals, --derived, /derived]
    mem_limit: 2g
    deploy:
      replicas: 2
    restart: unless-stopped

  sync:
    <<: *proofsheet
    command: [sync, /originals, /derived]
    profiles: [sync]
