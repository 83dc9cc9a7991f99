from coachable.cli import main

main()
