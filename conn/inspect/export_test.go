package inspect

// Diagnose returns the problems of a snapshot that a test has made up.
func Diagnose(s Snapshot) []Problem {
	var d diagnosis
	d.snapshot(s)
	return d.ranked()
}
