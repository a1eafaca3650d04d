"""`python -m crosswarp`."""

from crosswarp.cli import main

main()
