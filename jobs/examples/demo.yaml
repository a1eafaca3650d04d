# The bundled kernel suite, on every GPU type that the farm has. With none, on Triton's interpreter.
name: demo
source: {path: kernels}
pytest: tests
cache: cold
overrides:
  cpu:
    env: {TRITON_INTERPRET: 1}
