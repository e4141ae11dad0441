"""Runs this crate's side of a comparison."""

import json
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

Array = NDArray[Any]
"""One sample or atom in each row."""

Timed = tuple[float, Array]
"""Seconds, and a result."""


@cache
def program() -> str:
    """Built with Cargo's plain release settings, as a downstream crate would get."""
    command = "cargo build --release --all-features --bench peers --message-format=json"
    root = Path(__file__).parents[2]
    output = subprocess.check_output(command.split(), cwd=root, text=True)
    paths = [json.loads(line).get("executable") for line in output.splitlines()]
    return str(next(path for path in paths if path))


def run(name: str, tensors: dict[str, Array], **settings: float) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/input", f"{folder}/output"]
        contiguous = {key: np.ascontiguousarray(rows) for key, rows in tensors.items()}
        save_file(contiguous, files[0])
        job = json.dumps({"name": name, **settings})
        seconds = float(subprocess.check_output([program(), job, *files], text=True))
        return seconds, load_file(files[1])["result"]
