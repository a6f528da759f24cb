from harjax.cli import main

main()
