from mmsurg.cli import main

raise SystemExit(main())
