package actor

// Event is something that happened to a member of the tree.
type Event struct {
	Kind    EventKind
	Path    string
	Err     error // the cause, if there is one
	Message any   // of a DeadLetter
}

// EventKind says what happened.
type EventKind string

const (
	Started    EventKind = "started"     // at first, or by a restart
	Crashed    EventKind = "crashed"     // an incarnation ended with an error or a panic
	Escalated  EventKind = "escalated"   // a parent failed because of a child
	Stuck      EventKind = "stuck"       // an actor outlasted its StopTimeout
	Stopped    EventKind = "stopped"     // it ended for good
	DeadLetter EventKind = "dead letter" // a message was accepted and never handled
)
