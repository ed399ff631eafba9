"""Reproduce Proust-Lima, Dartigues and Jacqmin-Gadda (2011), on the linear mixed model's misuse."""

from pathlib import Path

import links_on_paquid
import type_one_error
from reporting import Output, options, read_paquid
from scenarios import samples


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", choices=["paquid", "simulation"], help="run one of the two parts")
    parser.add_argument("--samples", type=int, default=500, help="in each run (default: 500)")
    parser.add_argument("--seed", type=int, default=0, help="of the first run (default: 0)")
    parser.add_argument("--jobs", type=int, default=-1, help="processes (default: one a core)")
    parser.add_argument("--checkpoints", type=Path, help="a folder to save to and resume from")
    args = parser.parse_args()
    visits, output = samples(read_paquid(args.data)), Output(args.output, "latent_process")
    if args.only != "simulation":
        links_on_paquid.report(visits, output)
    if args.only != "paquid":
        type_one_error.report(visits, output, args.samples, args.seed, args.jobs, args.checkpoints)


if __name__ == "__main__":
    main()
