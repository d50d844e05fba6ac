//go:build !race

package page_test

const crowdSize = 100_000
