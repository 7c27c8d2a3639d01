"""Starts `pickorder-hardware`, or says how to install what it needs."""

from pickorder.errors import MissingExtraError, require


def main() -> None:
    try:
        cli = require("pickorder_hardware.cli", "hardware")
    except MissingExtraError as error:
        raise SystemExit(f"Error: {error}") from None
    cli.main()


if __name__ == "__main__":
    main()
