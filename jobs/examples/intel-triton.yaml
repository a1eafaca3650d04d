# The main pytest suites of Intel's Triton, with the repository's own skip lists. Each suite has the name of its
# list's file. The interpreter needs an XPU build of torch that fits the commit.
name: intel-triton
source: {git: https://github.com/intel/intel-xpu-backend-for-triton, ref: main}
gpus: [a770, bmg, pvc]
activate: source /opt/intel/oneapi/setvars.sh
python: /opt/envs/xpu/bin/python
requirements: [-r scripts/requirements-test.txt]
build: {command: pip wheel --no-deps --wheel-dir dist ., outputs: [dist/*.whl]}
setup: pip install --no-deps --force-reinstall dist/*.whl
cwd: python/test/unit
env: {TRITON_DISABLE_LINE_INFO: 1}
workers: 8
skip_list: scripts/skiplist/default
timeout: {setup: 3h, run: 12h}
overrides:
  a770: {skip_list: scripts/skiplist/a770}
  bmg: {skip_list: scripts/skiplist/xe2}
suites:
  language:
    pytest: >-
      --device xpu language -k "not test_mxfp and not test_scaled_dot"
      --ignore language/test_line_info.py --ignore language/test_matmul.py
      --ignore language/test_subprocess.py --ignore language/test_warp_specialization.py
  matmul:
    pytest: >-
      --device xpu language/test_matmul.py
      -k "not test_mxfp and not test_preshuffle_scale_mxfp_cdna4 or test_mxfp8_mxfp4_matmul"
  scaled_dot: {pytest: --device xpu language/test_core.py -k test_scaled_dot}
  subprocess: {pytest: --device xpu language/test_subprocess.py}
  intel: {pytest: --device xpu intel}
  third_party: {pytest: --device xpu ., cwd: third_party/intel/python/test, workers: 1}
  # These share Triton's cache folder, so they run one at a time.
  runtime: {pytest: --device xpu runtime -k "not test_within_2gb" --ignore runtime/test_cublas.py, workers: 1}
  debug:
    pytest: --device xpu test_debug.py test_debuginfo.py test_debug_dump.py
    env: {TRITON_DISABLE_LINE_INFO: 0}
  interpreter:
    gpus: [pvc]
    pytest: --device cpu -m interpreter language/test_core.py language/test_standard.py language/test_random.py
    env: {TRITON_INTERPRET: 1}
    workers: 16
schedule: "0 1 * * *"
