"""The `sag-tui` command."""

import gc

from sag_tui.namespace import claim_names


def main() -> None:
    claim_names()
    # Imports make objects that last, so collecting after every 700 of them only slows the start.
    gc.set_threshold(50_000)
    from sag_tui.cli import app

    app(prog_name="sag-tui")


if __name__ == "__main__":
    main()
