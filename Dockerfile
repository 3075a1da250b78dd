# `make image` builds the same image with no Docker.
FROM rust:1.95 AS build
WORKDIR /thorq
COPY . .
RUN make static

FROM scratch
COPY --from=build /thorq/target/static/thorq* /usr/local/bin/
ENV PATH=/usr/local/bin
USER 65532:65532
CMD ["thorq", "--help"]
