"""Where the command starts. Nothing is imported until the system is known to be one that it runs on."""

import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit("agent-tui does not run on Windows itself: install it inside WSL, which `wsl --install` sets up.")
    from agent_tui._cli.main import main as run

    run()


if __name__ == "__main__":
    main()
