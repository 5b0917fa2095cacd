from mantissa._program import main

main()
