package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

const maxWaiting = 1000 // jobs, and polls

// coordinator is a service actor. Its methods and timers run one at a time.
type coordinator struct {
	*dispatch.Instance
	tasks  map[int]*task
	queue  []*task
	polls  []*poll
	lastID int
}

type task struct {
	Job
	result actor.Reply[int]
	worker string // empty while it is queued
	disarm func() // cancels the wait for the next heartbeat
}

type poll struct {
	worker string
	reply  actor.Reply[Job]
}

func newCoordinator(in *dispatch.Instance) (dispatch.Routes, error) {
	c := &coordinator{Instance: in, tasks: make(map[int]*task)}
	return dispatch.Routes{Run.HandleLater(c.run), Take.HandleLater(c.take), Heartbeat.Handle(c.heartbeat), Finish.Handle(c.finish)}, nil
}

func (c *coordinator) run(_ context.Context, limit int, result actor.Reply[int]) {
	if len(c.tasks) >= maxWaiting {
		result.Fail(dispatch.Overloaded)
		return
	}
	c.lastID++
	t := &task{Job: Job{c.lastID, limit}, result: result, disarm: func() {}}
	c.tasks[t.ID], c.queue = t, append(c.queue, t)
	c.assign()
}

func (c *coordinator) take(_ context.Context, worker string, reply actor.Reply[Job]) {
	if len(c.polls) >= maxWaiting {
		reply.Fail(dispatch.Overloaded)
		return
	}
	p := &poll{worker, reply}
	c.polls = append(c.polls, p)
	c.After(pollTime, func(context.Context) error {
		c.polls = slices.DeleteFunc(c.polls, func(other *poll) bool { return other == p })
		reply.Send(Job{}) // does nothing if it has had a job
		return nil
	})
	c.assign()
}

func (c *coordinator) assign() {
	for ; len(c.queue) > 0 && len(c.polls) > 0; c.queue, c.polls = c.queue[1:], c.polls[1:] {
		t, p := c.queue[0], c.polls[0]
		t.worker = p.worker
		p.reply.Send(t.Job)
		c.awaitHeartbeat(t)
	}
}

func (c *coordinator) awaitHeartbeat(t *task) {
	t.disarm()
	t.disarm = c.After(silence, func(context.Context) error {
		fmt.Printf("%q has gone silent; job %d goes to another worker\n", t.worker, t.ID)
		t.worker, c.queue = "", append(c.queue, t)
		c.assign()
		return nil
	})
}

func (c *coordinator) heartbeat(_ context.Context, id int) (struct{}, error) {
	if t := c.tasks[id]; t != nil && t.worker != "" {
		c.awaitHeartbeat(t)
	}
	return struct{}{}, nil
}

// finish takes the first result of a job, even from a worker that was given up.
func (c *coordinator) finish(_ context.Context, r Result) (struct{}, error) {
	if t := c.tasks[r.ID]; t != nil {
		t.disarm()
		t.result.Send(r.Primes)
		delete(c.tasks, r.ID)
		c.queue = slices.DeleteFunc(c.queue, func(other *task) bool { return other == t })
	}
	return struct{}{}, nil
}
