# Every kernel that the last run compiled, built again for an A770 and an RTX 4090.
# For another run: --set compile.replay=42
name: replay
source: {path: kernels}
gpus: [a770, rtx4090]
requirements: [triton-xpu==3.3.0b1, setuptools]
compile: {replay: last}
