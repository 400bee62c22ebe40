from kbfs.cli.main import main

main()
