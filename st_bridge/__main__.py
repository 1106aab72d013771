from st_bridge.cli import main

main()
