"""The `vyre` command. It stands outside the package, so that it runs before that is imported."""

import signal


def main() -> int:
    """Ctrl-C during the imports ends the process quietly, as there is nothing yet to clean up."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    import vyre.cli.main

    signal.signal(signal.SIGINT, handler)
    return vyre.cli.main.main()
