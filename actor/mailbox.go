package actor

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

// nudge wakes an actor that waits on its mailbox, so that it sees its signals.
// That lets the wait be a plain receive, which is far cheaper than a select.
var nudge = new(tag)

// Parcel is a message that stands for other work and must settle that work if
// it is never handled. Undelivered runs on a goroutine of the system's, and
// what it returns is reported as dead letters in the parcel's place.
type Parcel interface {
	Undelivered() []any
}

// inbox is a mailbox with its message type erased.
type inbox interface {
	depth() int
	wake()
	post(t *tag, giveUp <-chan struct{})
	sweep(cause error) []any
}

func (b mailbox[M]) depth() int { return len(b) }

// wake may find the mailbox full, but then the actor is not waiting.
func (b mailbox[M]) wake() { offer(b, envelope[M]{tag: nudge}) }

func (b mailbox[M]) post(t *tag, giveUp <-chan struct{}) {
	select {
	case b <- envelope[M]{tag: t}:
	case <-giveUp:
	}
}

// sweep empties the mailbox and returns the dead letters.
func (b mailbox[M]) sweep(cause error) (letters []any) {
	for {
		select {
		case e := <-b:
			letters = e.bury(letters, cause)
		default:
			return letters
		}
	}
}

// bury fails the envelope's asker and appends its message to letters.
func (e envelope[M]) bury(letters []any, cause error) []any {
	if e.tag != nil {
		if e.tag.asker == nil {
			return letters
		}
		e.tag.asker.fail(cause)
	}
	if parcel, ok := any(e.msg).(Parcel); ok {
		return append(letters, parcel.Undelivered()...)
	}
	return append(letters, e.msg)
}

// isClosed polls a channel that is only ever closed.
func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// offer sends v if that needs no wait.
func offer[T any](ch chan<- T, v T) bool {
	select {
	case ch <- v:
		return true
	default:
		return false
	}
}
