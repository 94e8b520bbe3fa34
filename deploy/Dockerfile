# From the repository's root:  docker build -f deploy/Dockerfile -t orchestrator .
#
# Where no image can be pulled, name local ones. BUILD_IMAGE needs Rust and a C compiler, or just a
# shell if PREBUILT=dist/orchestrator names a finished binary. RUNTIME_IMAGE needs glibc and libgcc,
# and for the Compose consortium a shell.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
ARG PREBUILT=
WORKDIR /source
COPY . .
RUN if [ -z "$PREBUILT" ]; then cargo build --release --locked --bin orchestrator; fi \
 && mkdir /empty \
 && cp "${PREBUILT:-target/release/orchestrator}" /orchestrator

FROM ${RUNTIME_IMAGE}
COPY --from=build /orchestrator /usr/local/bin/orchestrator
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /empty /var/lib/orchestrator
USER 65532:65532
WORKDIR /var/lib/orchestrator
ENTRYPOINT ["/usr/local/bin/orchestrator"]
