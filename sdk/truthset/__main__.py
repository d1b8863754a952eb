"""`python -m truthset` is the `truthset` command."""

from truthset._cli.app import main

main()
