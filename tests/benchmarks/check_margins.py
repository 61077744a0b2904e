"""How much of each tolerance does rounding use? Prints each model's largest error over the RMS, against fp32.

python tests/benchmarks/check_margins.py [MODEL...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

VARIANTS = {
    "fp32, scalar kernels": ("--env", "ATEN_CPU_CAPABILITY=default", "--env", "ONEDNN_MAX_CPU_ISA=SSE41"),
    "fp32, jit": ("--mode", "jit"),
    "fp16": ("--dtype", "fp16"),
    "bf16": ("--dtype", "bf16"),
    "int8": ("--dtype", "int8"),
}


def check(folder, *words):
    command = [sys.executable, "-m", "perfkit", "check", *words, "--threads", "1", "--out", folder]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    if ended.returncode not in (0, 1):
        sys.exit(ended.stderr)
    return json.loads(Path(folder, "latest.json").read_text())["extras"]["check"]["data"]


def main(models):
    with tempfile.TemporaryDirectory() as folder:
        reference = f"{folder}/reference"
        for model in models:
            saved = check(folder, model, "--save", reference)
            print(f"{model}: the reference is {saved['saved_bytes'] / 1e6:.2f} MB", flush=True)
            for name, flags in VARIANTS.items():
                layers = check(folder, model, "--against", reference, *flags)["layers"]
                worst = max(layers, key=lambda layer: layer["error"] / layer["tolerance"])
                print(
                    f"  {name:22}{worst['error']:9.2g} of {worst['tolerance']:<7g}{worst['module']}",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:] or ["BERT_tiny", "BERT_pytorch", "mobilenet_v2", "resnet50"])
