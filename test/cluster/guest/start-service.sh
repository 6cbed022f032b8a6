#!/bin/sh
set -e
if [ "$1" = redis-server ]; then exec "$@"; fi
user=${POSTGRES_USER:-postgres}
if [ ! -e "$PGDATA/PG_VERSION" ]; then
  echo "${POSTGRES_PASSWORD:-unused}" >/tmp/password
  initdb --no-sync --encoding=UTF8 --username="$user" --pwfile=/tmp/password
  echo "host all all all ${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}" >"$PGDATA/pg_hba.conf"
  if [ "$user" != postgres ]; then echo "CREATE DATABASE $user" | postgres --single -F postgres; fi
fi
exec postgres -F -h '*' -k /tmp -c jit=off "$@"
