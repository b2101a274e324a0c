from causalshift.cli import main

raise SystemExit(main())
