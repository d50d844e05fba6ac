// Package units writes figures for people to read.
package units

import (
	"fmt"
	"time"
)

// Brief rounds d to three digits.
func Brief(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

// Plural returns a count and its noun, such as "1 call" or "2 calls".
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
