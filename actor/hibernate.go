package actor

// Hibernate makes a Loop do without a goroutine, and so without a stack, whenever
// its mailbox is empty. While it is on, Next returns false in place of waiting. The
// loop then returns nil, and is called again for the next message, timer or stop,
// with its state, children and tasks as they were. Other actors ignore it.
func (s *Scope) Hibernate(on bool) { s.hibernates = on && s.node.ownLoop }

// Hibernating reports whether Next returned false only to hibernate, and not
// because this life is ending.
func (s *Scope) Hibernating() bool { return s.yielding }

// hibernate is the last act of a goroutine. It offers the life before it looks at
// the mailbox, and senders fill the mailbox before they look for a life, so one of
// the two sees the other. An order counts too: if the life has been given up as
// stuck, the nudge that came with it has been swept away.
func (s *Scope) hibernate() {
	n := s.node
	s.yielding = false
	if n.sleeper <- s; n.box.depth() > 0 || len(s.signals) > 0 {
		n.rouse()
	}
}

// rouse follows whatever is put in the mailbox.
func (n *node) rouse() {
	if len(n.sleeper) == 0 {
		return
	}
	select {
	case s := <-n.sleeper:
		go s.resume()
	default:
	}
}

func (s *Scope) resume() {
	s.label()
	defer s.leave(true, false)
	protect(s.runLoop, s.panicked)
}
