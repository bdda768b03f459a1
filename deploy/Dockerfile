# From the repository's root: docker build --file deploy/Dockerfile --tag procura:0.1.0 .
FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package procura-cli

FROM debian:trixie-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/procura /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["procura"]
