from kotree_cli import main

main()
