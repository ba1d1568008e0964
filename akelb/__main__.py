from akelb.cli.main import main

main()
