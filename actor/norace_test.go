//go:build !race

package actor_test

const manyChildren = 100_000
