package harness

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Round is one measurement of one entry, in a process of its own.
// Its methods are for one goroutine at a time.
type Round struct {
	Time time.Duration // how long to measure

	job     job
	servers []*Server
	values  Values
}

// Set records a figure.
func (r *Round) Set(m Metric, value float64) { r.values[m.Key] = value }

// Get returns a figure recorded earlier.
func (r *Round) Get(m Metric) float64 { return r.values[m.Key] }

// Count returns n, or less under Options.Shrink. Pass large fixed counts through it.
func (r *Round) Count(n int) int { return max(n/max(r.job.Shrink, 1), 1) }

// Deadline returns d, or CallTimeout under Options.Shrink, where a short pause of the
// machine would leave a figure without any call that was in time.
func (r *Round) Deadline(d time.Duration) time.Duration {
	if r.job.Shrink > 1 {
		return CallTimeout
	}
	return d
}

// Server is a process that runs the entry's Serve until the round ends.
type Server struct {
	Endpoint
	process *process
	killed  bool
}

// StartServer runs the entry's Serve(arg) in a new process.
func (r *Round) StartServer(arg string) (*Server, error) {
	p, err := startProcess(context.Background(), Scratch())
	if err != nil {
		return nil, err
	}
	j := r.job
	j.Server, j.Arg = true, arg
	j.Profile = r.profile(fmt.Sprint("server", len(r.servers)+1))
	a, err := p.ask(j)
	if err != nil {
		p.kill()
		return nil, fmt.Errorf("start server: %w", err)
	}
	s := &Server{Endpoint: a.Endpoint, process: p}
	r.servers = append(r.servers, s)
	return s, nil
}

// Memory collects the server's garbage and returns what it still holds.
func (s *Server) Memory() (Memory, error) {
	a, err := s.process.ask(reportMemory)
	return a.Memory, err
}

// Pid returns the id of the server's process.
func (s *Server) Pid() int { return s.process.cmd.Process.Pid }

// Kill ends the server as a crash would. Its usage no longer counts in Measure.
func (s *Server) Kill() {
	s.killed = true
	s.process.kill()
}

// Spent is what a piece of work cost.
type Spent struct {
	Elapsed         time.Duration
	Client, Servers Usage
}

// Measure runs work, and profiles it if asked to, in this process and in its servers.
func (r *Round) Measure(work func() error) (Spent, error) {
	m := meter{profile: r.profile("client")}
	if _, err := r.askServers(beginMeasuring); err != nil {
		return Spent{}, err
	}
	if err := m.begin(); err != nil {
		return Spent{}, err
	}
	start := time.Now()
	workErr := work()
	elapsed := time.Since(start)
	client, clientErr := m.end()
	servers, serverErr := r.askServers(endMeasuring)
	return Spent{Elapsed: elapsed, Client: client, Servers: servers}, errors.Join(workErr, clientErr, serverErr)
}

func (r *Round) askServers(cmd command) (Usage, error) {
	var total Usage
	for _, s := range r.servers {
		if s.killed {
			continue
		}
		a, err := s.process.ask(cmd)
		if err != nil {
			return total, fmt.Errorf("server: %w", err)
		}
		total.CPU += a.Usage.CPU
		total.Allocs += a.Usage.Allocs
	}
	return total, nil
}

func (r *Round) profile(side string) string {
	if r.job.Profile == "" {
		return ""
	}
	return r.job.Profile + "_" + side
}

// SetCosts records the rate of ops operations, and the CPU and allocations of each.
func (r *Round) SetCosts(s Spent, ops int) {
	n := float64(ops)
	r.Set(Rate, n/s.Elapsed.Seconds())
	r.Set(ClientCPU, Micros(s.Client.CPU)/n)
	r.Set(ClientAllocs, float64(s.Client.Allocs)/n)
	if len(r.servers) > 0 {
		r.Set(ServerCPU, Micros(s.Servers.CPU)/n)
		r.Set(ServerAllocs, float64(s.Servers.Allocs)/n)
	}
}

// SetLatency records the percentiles of h.
func (r *Round) SetLatency(h *Histogram) {
	r.Set(P50, Micros(h.Quantile(0.5)))
	r.Set(P99, Micros(h.Quantile(0.99)))
	r.Set(P999, Micros(h.Quantile(0.999)))
}

// Micros returns d in microseconds.
func Micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// Millis returns d in milliseconds.
func Millis(d time.Duration) float64 { return Micros(d) / 1000 }
