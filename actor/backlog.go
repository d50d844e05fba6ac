package actor

const (
	maxBacklog      = 1 << 16
	maxBacklogBytes = 32 << 20
)

// backlog is a bounded queue of calls to the user's code, and the goroutine that
// makes them in order. When it is full, it drops new ones and counts them.
type backlog struct {
	jobs chan func()   // the supervisor loop to the worker
	done chan struct{} // closed when the worker has run the last job

	// Only the supervisor loop touches these.
	queue   []backlogJob
	bytes   int
	dropped int
}

type backlogJob struct {
	run  func()
	size int
}

func newBacklog() backlog { return backlog{jobs: make(chan func()), done: make(chan struct{})} }

func (b *backlog) add(size int, run func()) {
	if len(b.queue) >= maxBacklog || b.bytes >= maxBacklogBytes {
		b.dropped++
		return
	}
	b.queue = append(b.queue, backlogJob{run, size})
	b.bytes += size
}

// next returns the oldest job and where to send it, or a nil channel if there is none.
func (b *backlog) next() (chan<- func(), func()) {
	if len(b.queue) == 0 {
		return nil, nil
	}
	return b.jobs, b.queue[0].run
}

// pop removes the oldest job. If that was the last, it returns how many were
// dropped since the queue was last empty.
func (b *backlog) pop() (dropped int) {
	b.bytes -= b.queue[0].size
	b.queue[0] = backlogJob{}
	b.queue = b.queue[1:]
	if len(b.queue) > 0 {
		return 0
	}
	dropped, b.dropped, b.queue = b.dropped, 0, nil
	return dropped
}

// work runs jobs until their channel is closed. After a panic or a Goexit, another
// goroutine carries on.
func (b *backlog) work(failed func(*PanicError)) {
	protect(func() {
		for job := range b.jobs {
			job()
		}
		close(b.done)
	}, func(p *PanicError) {
		defer func() { go b.work(failed) }()
		failed(p)
	})
}
