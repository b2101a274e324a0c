from causalshift.cli import program

raise SystemExit(program())
