# From the repository's root: docker build -f docker/Dockerfile -t smolder .
ARG BASE=debian:bookworm-slim
ARG MICROMAMBA=mambaorg/micromamba:2

FROM $MICROMAMBA AS micromamba

# The portable build, since the library is loaded by other images, whose glibc may be older.
FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
        ca-certificates gcc libc6-dev cmake ninja-build pkg-config protobuf-c-compiler \
        libiberty-dev libzydis-dev patchelf python3 dpkg-dev make m4
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY . /src
RUN tarball=$(MAMBA_ROOT_PREFIX=/build/conda /src/instrument/install/portable/package.sh /build) \
    && mkdir /stage && tar -C /stage --strip-components=1 -xzf "$tarball" \
    && /src/docker/allow-bare-glibc.sh /stage/lib \
    && mv /build/portable/product/examples/leaky-service /stage/ \
    && rm -rf /build

# A program with a leak, in an image that knows nothing of smolder.
FROM $BASE AS example
COPY --from=build /stage/leaky-service /usr/local/bin/
USER 1000:1000
CMD ["leaky-service", "--forever"]

FROM $BASE AS sidecar
# A new named volume takes the mode of the folder that it is first mounted on.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libdebuginfod1 \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /smolder
COPY --from=build /stage/bin/ /usr/local/bin/
COPY --from=build /stage/lib/ /usr/local/lib/
COPY --from=build /stage/share/doc/smolder/licences/ /usr/local/share/doc/smolder/licences/
COPY docker/smolder-copy-library.sh /usr/local/bin/smolder-copy-library
USER 65532:65532
ENTRYPOINT ["smolder"]
CMD ["sidecar", "--socket", "/smolder/socket"]
