from everclass.main import main

main()
