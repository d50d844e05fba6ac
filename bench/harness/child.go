package harness

import (
	"encoding/json"
	"fmt"
	"os"
)

// RunIfChild does a child process's job and exits. In the parent it returns at once.
// Call it first in main and in TestMain.
func RunIfChild() {
	if os.Getenv(childVariable) == "" {
		return
	}
	c := child{in: json.NewDecoder(os.Stdin), out: json.NewEncoder(os.Stdout)}
	os.Stdout = os.Stderr // a library's prints must not mix with the answers
	c.receive(&c.job)
	entry, err := c.job.entry()
	switch {
	case err != nil:
		c.reply(answer{}, err)
	case c.job.Server:
		c.serve(entry)
	default:
		c.run(entry)
	}
	os.Exit(0)
}

func (j job) entry() (Entry, error) {
	suites, err := selectSuites(Options{Suites: []string{j.Suite}, Only: []string{j.Workload}, Peers: []string{j.Peer}})
	if err != nil {
		return Entry{}, err
	}
	return suites[0].Workloads[0].Entries[0], nil
}

type child struct {
	in  *json.Decoder
	out *json.Encoder
	job job
}

func (c *child) run(entry Entry) {
	go c.receive(new(command)) // none comes: this notices the parent's end
	r := &Round{Time: c.job.Time, job: c.job, values: Values{}}
	err := entry.Run(r)
	for _, s := range r.servers {
		s.process.kill()
	}
	c.reply(answer{Values: r.values}, err)
}

func (c *child) serve(entry Entry) {
	endpoint, err := entry.Serve(c.job.Arg)
	c.reply(answer{Endpoint: endpoint}, err)
	m := meter{profile: c.job.Profile}
	for {
		var cmd command
		c.receive(&cmd)
		switch cmd {
		case beginMeasuring:
			c.reply(answer{}, m.begin())
		case endMeasuring:
			used, err := m.end()
			c.reply(answer{Usage: used}, err)
		case reportMemory:
			c.reply(answer{Memory: LiveMemory()}, nil)
		}
	}
}

func (c *child) receive(into any) {
	if c.in.Decode(into) != nil {
		os.Exit(0) // the parent has gone
	}
}

func (c *child) reply(a answer, err error) {
	if err != nil {
		a = answer{Error: err.Error()}
	}
	if err := c.out.Encode(a); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}
