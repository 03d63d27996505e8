"""For python -m fuzzproto."""

from fuzzproto.cli.main import main

main()
