#!/bin/sh
# Copies what a server needs from this built checkout into FOLDER: the bundle, the migrations, and no development package.
set -eu
mkdir -p "$1/prisma"
cp -R bin dist examples package.json "$1"
cp -R prisma/migrations "$1/prisma"
# Prisma ships a query compiler for each database, and all but PostgreSQL's are left out.
node -e '
  const { packages } = require("./package-lock.json");
  for (const [path, { dev, devOptional }] of Object.entries(packages))
    if (path && !dev && !devOptional && require("fs").existsSync(path)) console.log(path);
' | tar -cf - --exclude='*.map' --exclude='*.ts' --exclude='*.[cm]ts' \
  --exclude='query_compiler_*_bg.[!p]*' -T - | tar -xf - -C "$1"
