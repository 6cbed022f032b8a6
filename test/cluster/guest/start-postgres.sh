#!/bin/sh
set -e
if [ ! -e "$PGDATA/PG_VERSION" ]; then
  echo "$POSTGRES_PASSWORD" >/tmp/password
  initdb --no-sync --encoding=UTF8 --username="$POSTGRES_USER" --pwfile=/tmp/password
  echo 'host all all all scram-sha-256' >"$PGDATA/pg_hba.conf"
  echo "CREATE DATABASE $POSTGRES_USER" | postgres --single -F postgres
fi
exec postgres -F -h '*' -k /tmp -c jit=off
