from fuzzproto.cli.main import main

main()
