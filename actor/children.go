package actor

import (
	"container/list"
	"iter"
)

// childSet is a node's children, and the plan by which it is stopping or
// restarting them.
type childSet struct {
	inOrder list.List           // of *node, as they were started
	names   map[string]struct{} // those that are not numbered

	toStop     []*node // taken from the end
	command    command // for those in toStop
	toStart    []*node // taken from the front, once all have stopped
	awaited    int
	backoff    *alarm // holds toStart back
	parentDown bool   // the parent itself is going down
}

func (s *childSet) add(child *node) { child.position = s.inOrder.PushBack(child) }

// claim reserves a name, and reports whether it was free.
func (s *childSet) claim(name string) bool {
	if _, taken := s.names[name]; taken {
		return false
	}
	if s.names == nil {
		s.names = make(map[string]struct{})
	}
	s.names[name] = struct{}{}
	return true
}

func (s *childSet) remove(child *node) {
	s.inOrder.Remove(child.position)
	delete(s.names, child.spec.Name)
	if len(s.names) == 0 {
		s.names = nil // a map never shrinks
	}
}

// all yields the children in start order. The current one may be removed.
// A nil set is empty.
func (s *childSet) all() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		if s == nil {
			return
		}
		for e := s.inOrder.Front(); e != nil; {
			next := e.Next()
			if !yield(e.Value.(*node)) {
				return
			}
			e = next
		}
	}
}

// replan drops the plan in progress.
func (s *childSet) replan(c command, clock *alarmClock) {
	s.toStop, s.toStart, s.command, s.awaited = nil, nil, c, 0
	clock.clear(&s.backoff)
	for child := range s.all() {
		child.awaited = false
	}
}

// draining reports whether the children are ending gracefully. Each must stay up
// until its turn, since its younger siblings may need it to finish their work.
func (s *childSet) draining() bool { return s.parentDown && s.command == drain }

func (s *childSet) await(child *node) {
	child.awaited = true
	s.awaited++
}
