name: Real Rancher

on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        rancher: [v2.9.3, v2.15.0]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      RANCHER_URL: https://localhost
      RANCHER_INSECURE: "true"
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - name: Start Rancher and log in
        run: |
          password=$(openssl rand -hex 16)
          echo "::add-mask::$password"
          # On the host's network, so that Rancher reaches the test charts on the loopback address.
          docker run --detach --name rancher --privileged --network host \
            --env CATTLE_BOOTSTRAP_PASSWORD="$password" rancher/rancher:${{ matrix.rancher }}
          token=$(curl --insecure --fail --silent --retry 120 --retry-delay 5 --retry-all-errors \
            --json "{\"username\": \"admin\", \"password\": \"$password\"}" \
            "$RANCHER_URL/v3-public/localProviders/local?action=login" | jq --exit-status --raw-output .token)
          echo "::add-mask::$token"
          echo "RANCHER_TOKEN_KEY=$token" >> "$GITHUB_ENV"
      - run: RANCHERAPPS_LIVE=1 cargo test --locked --test e2e portable
      - if: failure()
        run: docker logs --tail 500 rancher
