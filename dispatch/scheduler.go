package dispatch

// scheduler is what differs between a pool, a service actor and a keyed service:
// where jobs wait, and when handlers start and stop. Its dispatcher owns it.
type scheduler interface {
	// start runs before the dispatcher takes its first event.
	start() error
	// findQueue returns the queue of a lane and a key, or nil if there is none yet.
	findQueue(lane Lane, key string) *workQueue
	// queueFor returns the queue where j is to wait, or why there is none.
	queueFor(j *job) (*workQueue, *Error)
	// spare returns how many of q's waiting jobs are about to start, and so take no
	// place under Spec.Queue.
	spare(q *workQueue) int
	// onlyHandlerOf reports whether no handler but h can run j while h lives.
	onlyHandlerOf(j *job, h *handler) bool
	// adjust follows a change in q, once its idle handlers have been given work.
	adjust(q *workQueue)

	// idleTooLong says that h has had nothing to do for Spec.Idle.
	idleTooLong(h *handler)
	// handlerDown says that h has ended, and in what state it was.
	handlerDown(h *handler, was handlerState)
}
