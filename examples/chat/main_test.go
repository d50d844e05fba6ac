package main

func Example() {
	main()
	// Output:
	// line 1 reached 2
	// line 1025 reached 1
	// quick read up to line 2000
	// slow read up to line 1024; too slow: true
}
