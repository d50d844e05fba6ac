//go:build race

package page_test

// The race detector needs too much memory for each goroutine.
const crowdSize = 5000
