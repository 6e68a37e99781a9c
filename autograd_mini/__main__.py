from autograd_mini.cli import main

raise SystemExit(main())
