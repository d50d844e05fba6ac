//go:build race

package actor_test

const manyChildren = 3000
