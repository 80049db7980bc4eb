"""The `sag-tui` command."""

from sag_tui.namespace import claim_names


def main() -> None:
    claim_names()
    from sag_tui.cli import app

    app(prog_name="sag-tui")


if __name__ == "__main__":
    main()
