# Untested: this image has not been built. The package that it installs is tested.
# From the top of the checkout, on Debian 12: ./dev package && docker build -f deploy/Dockerfile -t stopbank .

FROM debian:12-slim
RUN --mount=source=build/packages,target=/packages \
    apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /packages/stopbank_*.deb \
    && rm -r /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /var/lib/stopbank
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["stopbank"]
CMD ["run", "/etc/stopbank/stopbank.yaml"]
