package main

import (
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

// Job asks for the number of primes below Limit. The zero Job is none.
type Job struct{ ID, Limit int }

// Result is a finished job.
type Result struct{ ID, Primes int }

var (
	Jobs = dispatch.Protocol{Name: "Jobs", Version: 1}
	// Run answers when some worker has done the job.
	Run = dispatch.NewMethod[int, int](Jobs, "run")
	// Take is a long poll: it answers with a job, or with none after pollTime. A job
	// whose answer is lost gets no heartbeat and is given out again.
	Take      = dispatch.NewMethod[string, Job](Jobs, "take", dispatch.Idempotent)
	Heartbeat = dispatch.NewMethod[int, struct{}](Jobs, "heartbeat", dispatch.Idempotent)
	Finish    = dispatch.NewMethod[Result, struct{}](Jobs, "finish", dispatch.Idempotent)
)

const (
	pollTime  = 10 * time.Second
	heartbeat = 100 * time.Millisecond
	silence   = 10 * heartbeat // after which a worker counts as dead
)
