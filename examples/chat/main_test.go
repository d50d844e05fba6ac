package main

func Example() {
	main()
	// Output:
	// line 1 reached 2
	// line 513 reached 1
	// quick read up to line 1000
	// slow read up to line 512; too slow: true
}
