// Command chart draws the README's chart from the benchmark's JSON output.
//
//	go run . -suite rpc,wide -json > results.json
//	go run ./chart < results.json > ../docs/speed.svg
//
// The input may be the output of several runs, one after another.
package main

import (
	"fmt"
	"io"
	"os"
)

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "usage: chart < results.json > speed.svg")
		os.Exit(2)
	}
	if err := run(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "chart:", err)
		os.Exit(1)
	}
}

func run(in io.Reader, out io.Writer) error {
	c, err := read(in)
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, c.svg())
	return err
}
