# The tests that a pull request to flash-linear-attention can affect. Failures that the nightly has too do not fail it.
#   crosswarp run fla-pull-request.yaml --ref refs/pull/123/merge --base main --concurrency pr-123 --out results
name: fla-pull-request
source: {git: https://github.com/fla-org/flash-linear-attention, ref: main}
gpus: [a770, bmg, rtx4090]
setup: |
  pip install -e ".[test]"
  changed=$(git diff --name-only "${CROSSWARP_BASE_COMMIT:?run this job with --base main}...HEAD")
  selected=$(python scripts/find_dependent_tests.py "$changed")
  # With no arguments pytest would run everything, so a change that selects nothing gets one short file.
  printf '%s\n' ${selected:-tests/ops/test_hgrn.py} > selected-tests.txt
env: {FLA_CI_ENV: 1}
pytest: "@selected-tests.txt"
history: fla-nightly
fail_on: new
retries: 1
priority: high
timeout: {test: 15m, run: 3h}
overrides:
  intel: {activate: source /opt/intel/oneapi/setvars.sh, python: /opt/envs/xpu/bin/python}
  nvidia: {python: /opt/envs/cuda/bin/python}
  a770: {env: {SKIP_TEST_CHUNK_VARLEN: 1}}
