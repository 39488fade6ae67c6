FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --profile dist --bin loom && mkdir /home/loom

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/dist/loom /usr/local/bin/loom
COPY --from=build --chown=nonroot:nonroot /home/loom /var/lib/loom
ENV LOOM_HOME=/var/lib/loom LOOM_LISTEN=0.0.0.0:7466
VOLUME /var/lib/loom
EXPOSE 7466
ENTRYPOINT ["loom"]
CMD ["serve"]
