package actor

import (
	"iter"
	"time"
)

// family is a node's children, and the plan by which it is stopping or
// restarting them.
type family struct {
	first, last *node
	names       map[string]struct{}

	toStop    []*node // taken from the end
	order     order   // for those in toStop
	toStart   []*node // taken from the front, once all have stopped
	awaited   int
	backoff   *time.Timer // holds toStart back
	dismissed bool        // the parent itself is going down
}

func (f *family) add(c *node) {
	if c.prev = f.last; f.last == nil {
		f.first = c
	} else {
		f.last.next = c
	}
	f.last = c
}

func (f *family) remove(c *node) {
	if c.prev == nil {
		f.first = c.next
	} else {
		c.prev.next = c.next
	}
	if c.next == nil {
		f.last = c.prev
	} else {
		c.next.prev = c.prev
	}
	c.prev, c.next = nil, nil
	if delete(f.names, c.spec.Name); len(f.names) == 0 {
		f.names = nil // a map never shrinks
	}
}

// replan drops the plan in progress.
func (f *family) replan(o order) {
	f.toStop, f.toStart, f.order, f.awaited = nil, nil, o, 0
	disarm(&f.backoff)
	for c := f.first; c != nil; c = c.next {
		c.awaited = false
	}
}

// draining reports whether the children are ending gracefully. Each must stay up
// until its turn, since its younger siblings may need it to finish their work.
func (f *family) draining() bool { return f.dismissed && f.order == drain }

func (f *family) await(c *node) {
	c.awaited = true
	f.awaited++
}

// children yields them in start order. The current one may be removed.
func (n *node) children() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		if n.family == nil {
			return
		}
		for c := n.family.first; c != nil; {
			next := c.next
			if !yield(c) {
				return
			}
			c = next
		}
	}
}
