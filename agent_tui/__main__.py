from agent_tui._cli.main import main

main()
