package actor

import (
	"cmp"
	"fmt"
	"time"
)

const (
	defaultMailbox     = 60 // with the allocator's header, 64 slots would spill into the next size
	defaultStash       = 1 << 14
	maxMailbox         = 1 << 24
	defaultStopTimeout = 5 * time.Second
	defaultDrainLimit  = 30 * time.Second
)

// Spec describes an actor or a supervisor. The zero value works.
type Spec struct {
	// Name is unique among siblings and ends the actor's path. A name that is
	// empty or ends in "#" gets a number, which makes it unique.
	Name string
	// Mailbox is how many messages may wait, and how many the stash holds. By default
	// those are 60 and 16,384. A mailbox's memory is spent whether it is used or not. If
	// this is left at zero, the system may borrow a slot to see whether the actor is idle.
	Mailbox int
	// Restart says which endings lead to a restart.
	Restart Restart
	// Significant makes the parent end when this child ends for good.
	Significant bool
	// StopTimeout is how long the actor may run on after its context is
	// cancelled before it is reported as stuck. The default is
	// 5 s; a negative value waits without limit.
	StopTimeout time.Duration
	// Children is how this actor or supervisor restarts its own children.
	Children Policy
}

// Restart says when a child is restarted. One ended by Stop or Shutdown never is.
type Restart uint8

const (
	Transient Restart = iota // after a crash
	Permanent                // after a crash, and after it returns Done
	Temporary                // never, not even along with its siblings
)

// Strategy says which children restart when one does.
type Strategy uint8

const (
	OneForOne  Strategy = iota // only that child
	OneForAll                  // all children
	RestForOne                 // that child and those started after it
	Dynamic                    // only that child; children have no order, and stop all at once
)

func (s Strategy) restartsSiblings() bool { return s == OneForAll || s == RestForOne }

// Policy is how a parent treats its children's crashes. The zero value works.
type Policy struct {
	Strategy Strategy
	// MaxRestarts is how often any one child may restart within Window. One more
	// crash fails the parent. The default is 10, except for a system; a negative
	// value sets no limit.
	MaxRestarts int
	// Window is 10 s by default.
	Window time.Duration
	// Backoff is the pause before a child's second restart within Window; the
	// first is immediate, and each later pause doubles, up to 100 times Backoff.
	// The default is 10 ms. If it is negative, a crash over a message is not
	// paced; a failed start, or a crash before the first message, still is.
	Backoff time.Duration
}

func (s Spec) withDefaults() (Spec, error) {
	switch {
	case s.Mailbox < 0 || s.Mailbox > maxMailbox:
		return s, fmt.Errorf("actor: Mailbox is %d; use 0 for the default, or up to %d", s.Mailbox, maxMailbox)
	case s.Restart > Temporary:
		return s, fmt.Errorf("actor: Restart is %d; use Transient, Permanent or Temporary", s.Restart)
	case s.Children.Strategy > Dynamic:
		return s, fmt.Errorf("actor: Strategy is %d; use OneForOne, OneForAll, RestForOne or Dynamic", s.Children.Strategy)
	case s.Children.Window < 0:
		return s, fmt.Errorf("actor: Window is %v; use 0 for the default, or a positive time", s.Children.Window)
	}
	s.Name = cmp.Or(s.Name, "#")
	s.Mailbox = cmp.Or(s.Mailbox, defaultMailbox)
	s.StopTimeout = cmp.Or(s.StopTimeout, defaultStopTimeout)
	s.Children.MaxRestarts = cmp.Or(s.Children.MaxRestarts, defaultMaxRestarts)
	s.Children.Window = cmp.Or(s.Children.Window, defaultWindow)
	s.Children.Backoff = cmp.Or(s.Children.Backoff, defaultBackoff)
	return s, nil
}
