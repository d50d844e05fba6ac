package dispatch

// pool schedules stateless handlers. Each lane has its own, so that a flood in one
// holds up no other.
type pool struct {
	dispatcher *dispatcher
	queues     [lanes]workQueue
}

func (p *pool) start() error {
	processors := newProcessors(p.dispatcher)
	for lane := range p.queues {
		p.queues[lane].throttle = newThrottle(p.dispatcher, &p.queues[lane], processors)
	}
	return nil
}

func (p *pool) findQueue(lane Lane, _ string) *workQueue { return &p.queues[lane] }
func (p *pool) queueFor(j *job) (*workQueue, *Error)     { return &p.queues[j.lane], nil }
func (p *pool) onlyHandlerOf(*job, *handler) bool        { return false }
func (p *pool) idleTooLong(h *handler)                   { p.dispatcher.handlers.retire(h) }
func (p *pool) handlerDown(h *handler, _ handlerState)   { h.queue.handlers-- }

func (p *pool) spare(q *workQueue) int {
	if q.throttle.limit.Current() > 0 {
		return 0
	}
	n := len(q.idle) + p.dispatcher.service.spec.Handlers - q.handlers
	if q.starting {
		n++
	}
	return n
}

// limit returns the lowest limit in force in any lane.
func (p *pool) limit() int {
	lowest := p.dispatcher.service.spec.Handlers
	for lane := range p.queues {
		if found := p.queues[lane].throttle.limit.Current(); found > 0 {
			lowest = min(lowest, found)
		}
	}
	return lowest
}

// adjust adds one handler at a time, so that quick ones keep a pool small.
func (p *pool) adjust(q *workQueue) {
	d := p.dispatcher
	if q.jobs == 0 || q.starting || q.handlers >= d.service.spec.Handlers {
		return
	}
	for lane := range Lane(lanes) {
		if d.backlog.peek(q, lane) != nil {
			d.handlers.start(q, "handler#")
		}
	}
}
