package dispatch

import (
	"net/url"
)

const (
	maxKeyLength = 1024
	// defaultKeys is how many keys may be live unless Spec.Handlers says otherwise.
	defaultKeys = 1_000_000
	// maxJoblessLives is how many lives of a key may end before they take a job, until
	// that counts as a failed start.
	maxJoblessLives = 100
)

// keys schedules a keyed service: a queue and an actor for each key that is in use.
// A key's next actor starts only when the clean-up of the last has ended.
type keys struct {
	dispatcher *dispatcher
	// evicts says that at the limit the longest idle key makes room. Otherwise no key
	// loses its state early, and new ones are refused.
	evicts bool
	queues map[string]*workQueue
	actors int
	line   []*workQueue // keys that wait for an actor
}

func (k *keys) findQueue(_ Lane, key string) *workQueue { return k.queues[key] }
func (k *keys) spare(*workQueue) int                    { return 0 }
func (k *keys) onlyHandlerOf(j *job, h *handler) bool   { return j.key() == h.queue.key }
func (k *keys) idleTooLong(h *handler)                  { k.dispatcher.handlers.retire(h) }

func (k *keys) start() error {
	k.queues = make(map[string]*workQueue)
	return nil
}

func (k *keys) queueFor(j *job) (*workQueue, *Error) {
	key := j.key()
	if q := k.queues[key]; q != nil {
		return q, nil
	}
	if limit := k.dispatcher.service.spec.Handlers; !k.evicts && len(k.queues) >= limit {
		return nil, Errorf(Overloaded, NotRun,
			"%v is overloaded: %d keys are live; shorten Spec.Idle, or set Spec.Handlers to have the longest idle key make room",
			j.endpoint.sig, limit)
	}
	q := &workQueue{key: key}
	k.queues[key] = q
	return q, nil
}

// adjust gives a key with work an actor, and forgets a key with neither.
func (k *keys) adjust(q *workQueue) {
	if q.handlers == 0 && !q.inLine && k.queues[q.key] == q {
		if q.jobs == 0 {
			k.forget(q)
		} else {
			q.inLine = true
			k.line = append(k.line, q)
		}
	}
	if len(k.line) > 0 {
		k.startActors()
		k.evict()
	}
}

func (k *keys) forget(q *workQueue) {
	delete(k.queues, q.key)
	if len(k.queues) == 0 { // a map never shrinks
		k.queues = make(map[string]*workQueue)
	}
}

func (k *keys) startActors() {
	d := k.dispatcher
	for len(k.line) > 0 && (k.actors < d.service.spec.Handlers || k.line[0].jobs == 0) {
		q := k.line[0]
		k.line[0], k.line, q.inLine = nil, k.line[1:], false
		if q.jobs == 0 {
			k.forget(q)
			continue
		}
		d.handlers.start(q, "key "+url.PathEscape(q.key)+"#")
		k.actors += q.handlers
	}
}

// evict retires an idle key for each one that waits.
func (k *keys) evict() {
	handlers := &k.dispatcher.handlers
	for len(k.line) > handlers.retiring {
		h := handlers.idle.longest()
		if h == nil {
			return
		}
		handlers.retire(h)
	}
}

// handlerDown refuses the waiting jobs of a key that cannot start.
func (k *keys) handlerDown(h *handler, was handlerState) {
	d, q := k.dispatcher, h.queue
	q.handlers--
	k.actors--
	q.joblessLives++
	if h.tookJob || was == retiring {
		q.joblessLives = 0
	}
	failure := h.initFailure
	if failure == nil && q.joblessLives >= maxJoblessLives {
		failure = Errorf(Internal, NotRun, "a timer or task ended it %d times before it took a call", maxJoblessLives)
	}
	if failure == nil {
		return
	}
	q.joblessLives = 0
	failure.Message = "the actor did not start: " + failure.Message // package registry knows a key's own failure by these words
	for _, j := range d.backlog.remove(nil, q, everyJob) {
		d.completions.refuse(j, failure)
	}
}
