"""Prints docs/flags.md from what `lathe VERB --help` says."""

import re
import subprocess
import sys

VERBS = ("convert", "calibrate", "run", "verify", "inspect", "bench", "grad")
Flags = list[tuple[str, str]]


def help_of(lathe: str, verb: str) -> tuple[str, Flags]:
    text = subprocess.check_output([lathe, verb, "--help"], text=True)
    options = text.split("Options:\n")[1].split("\n\n")[0]
    flags = re.findall(r"^  (-\S+(?: \S+)*)\s+(\S.*)", options, re.M)
    return text.splitlines()[0], [flag for flag in flags if "--help" not in flag[0]]


def print_table(flags: Flags) -> None:
    print("| Flag | Meaning |\n|---|---|")
    for flag, meaning in flags:
        name = flag.removesuffix(" REQUIRED").replace("|", "\\|").replace(",--", ", --")
        meaning = re.sub(r"--[a-z-]+", r"`\g<0>`", meaning)
        print(f"| `{name}` | {meaning}{'; required' * flag.endswith('REQUIRED')} |")


def main() -> None:
    helps = {verb: help_of(sys.argv[1], verb) for verb in VERBS}
    common = [flag for flag in helps["run"][1] if all(flag in own for _, own in helps.values())]
    print("<!-- Generated: python3 scripts/flags_page.py build/bin/lathe > docs/flags.md -->")
    print("# Flags\n\n[The command line](cli.md) explains the verbs.", end=" ")
    print("In [Python](python.md#verbs) each flag is a keyword.\n\n## Flags of every verb\n")
    print_table(common)
    for verb, (purpose, flags) in helps.items():
        shared = [flag for flag in helps["convert"][1] if verb == "grad" and flag in flags]
        own = [flag for flag in flags if flag not in common + shared]
        more = " It also takes those of `convert` that do not quantize or train." * bool(shared)
        print(f"\n## `lathe {verb}`\n\n{purpose}.{more}")
        if own:
            print()
            print_table(own)


if __name__ == "__main__":
    main()
