# A tag such as v1.2.3 publishes the image, the chart, the command with its library, and the kubectl plugin.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # The tests use Debian 12's packages. They install seccomp filters, make namespaces and spill to ext4.
    container:
      image: golang:1.26-bookworm
      options: --privileged --init
      volumes: ["/var/tmp:/var/tmp"]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # one test builds the allocator of the last release
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: make test

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }} # one that accepts the workflow's own token
      PLATFORMS: linux/amd64,linux/arm64
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Name the release and log in
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          echo "IMAGE=$REGISTRY/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"

      - name: Pack the command and the libraries
        run: |
          docker buildx build --platform "$PLATFORMS" --build-arg "VERSION=$VERSION" --target archive --output build/release .
          mkdir dist
          for root in "$PWD"/build/release/linux_*; do
            tar --create --gzip --owner 0 --group 0 --file "dist/oakum_${VERSION}_${root##*/}.tar.gz" \
              -C "$root" oakum liboakum.so liboakum-exact.so exact
          done

      - name: Pack the kubectl plugin and its Krew manifest
        run: |
          home=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          make plugin-archives VERSION="$VERSION" HOMEPAGE="$home" RELEASE_URL="$home/releases/download/$GITHUB_REF_NAME"

      - name: Pack the chart
        run: |
          make build/tools/helm
          sed -i "s|repository: localhost/oakum|repository: $IMAGE|; /No image is published/d" charts/oakum/values.yaml
          runbooks=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/alerts.md
          sed -i "s|^  runbookURL: .*|  runbookURL: $runbooks|" charts/oakum/values.yaml
          build/tools/helm package charts/oakum --version "$VERSION" --app-version "$VERSION" --destination dist

      - name: Publish
        run: |
          docker buildx build --platform "$PLATFORMS" --build-arg "VERSION=$VERSION" --sbom=true --tag "$IMAGE:$VERSION" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --push .
          docker buildx build --platform "$PLATFORMS" --build-arg "VERSION=$VERSION" --sbom=true --tag "$IMAGE:$VERSION-tracing" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --target tracing --push .
          build/tools/helm push "dist/oakum-$VERSION.tgz" "oci://$IMAGE/charts"
          (cd dist && sha256sum -- *.tar.gz *.tgz > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
