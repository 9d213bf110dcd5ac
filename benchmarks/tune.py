#!/usr/bin/env python3
"""Measures schedules on this machine's GPU, and writes a file for --tuning."""

import argparse
import json
from pathlib import Path

from fit import fit_table, label
from space import KEYS, sections


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the tuning file")
    parser.add_argument(
        "--timings",
        type=Path,
        help="a JSON file that keeps the measurements; shapes already in it are not measured again",
    )
    args = parser.parse_args()
    for path in filter(None, [args.output, args.timings]):
        if not path.parent.is_dir():
            parser.error(f"the folder of {path} does not exist")

    saved = json.loads(args.timings.read_text()) if args.timings and args.timings.exists() else {}
    for key in KEYS:
        known = saved.get(key, {})
        work = [(s, p) for s in sections(key) for p in s.points if label(s, p) not in known]
        if not work:
            continue
        # Fitting saved timings needs neither PyTorch nor a GPU.
        import torch
        from sweep import sweep

        if not torch.cuda.is_available():
            raise SystemExit("error: tuning needs a CUDA GPU, and PyTorch finds none")
        saved |= {"gpu": torch.cuda.get_device_name(), key: known | sweep(key, work)}
        if args.timings:
            args.timings.write_text(json.dumps(saved))
    args.output.write_text(fit_table(saved["gpu"], {key: saved[key] for key in KEYS}))


if __name__ == "__main__":
    main()
