package actor

import "github.com/stagecoach/stagecoach/internal/chans"

// mailbox is never closed: any sender may be about to use it.
type mailbox[M any] chan envelope[M]

type envelope[M any] struct {
	msg M
	tag *tag // nil for a plain message
}

// tag marks an envelope as a question, or as the runtime's and not a message.
type tag struct {
	asker asker // set for a question
	task  *task // set when a timer is due or a task has its result
}

// interruption ends an actor's wait on its mailbox, so that it sees its commands.
// That lets the wait be a plain receive, which is far cheaper than a select.
var interruption = new(tag)

// carrier is a message of the library's own that stands for other work, and must
// settle that work if it is never handled. Undelivered runs on a goroutine of the
// system's, and what it returns is reported as dead letters in the carrier's place.
type carrier interface {
	Undelivered() []any
}

// inbox is a mailbox with its message type erased.
type inbox interface {
	depth() int
	interrupt() bool
	post(t *tag, giveUp <-chan struct{})
	leftovers() leftovers
}

// leftovers empties a mailbox, fails its askers and returns its dead letters.
type leftovers func(cause error) []any

func (b mailbox[M]) depth() int { return len(b) }

// interrupt may find the mailbox full, but then the actor is not waiting.
func (b mailbox[M]) interrupt() bool { return chans.Offer(b, envelope[M]{tag: interruption}) }

func (b mailbox[M]) post(t *tag, giveUp <-chan struct{}) {
	select {
	case b <- envelope[M]{tag: t}:
	case <-giveUp:
	}
}

// leftovers returns nil if the mailbox holds no message. It runs no user code.
func (b mailbox[M]) leftovers() leftovers {
	for e, ok := chans.Poll(b); ok; e, ok = chans.Poll(b) {
		if e.isMessage() {
			return b.leftoversFrom(e)
		}
	}
	return nil
}

func (b mailbox[M]) leftoversFrom(first envelope[M]) leftovers {
	return func(cause error) (letters []any) {
		for e, ok := first, true; ok; e, ok = chans.Poll(b) {
			letters = e.discard(letters, cause)
		}
		return letters
	}
}

func (e envelope[M]) isMessage() bool { return e.tag == nil || e.tag.asker != nil }

// discard fails the envelope's asker and appends its message to letters.
func (e envelope[M]) discard(letters []any, cause error) []any {
	if !e.isMessage() {
		return letters
	}
	if e.tag != nil {
		e.tag.asker.fail(cause)
	}
	if c, ok := any(e.msg).(carrier); ok {
		return append(letters, c.Undelivered()...)
	}
	return append(letters, e.msg)
}
