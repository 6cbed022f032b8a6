ARG NODE_IMAGE=node:24-bookworm-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /source
COPY . .
RUN npm run build && sh deploy/assemble.sh /opt/berthage

FROM ${NODE_IMAGE}
RUN mkdir /data && chown 1000:1000 /data
COPY --from=build /opt/berthage /opt/berthage
ENV PATH=/opt/berthage/bin:$PATH BERTHAGE_DATA_DIR=/data
USER 1000:1000
EXPOSE 4820
ENTRYPOINT ["berthage"]
CMD ["server", "--host", "0.0.0.0"]
