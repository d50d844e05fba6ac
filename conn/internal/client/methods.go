package client

import (
	"maps"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// maxMethods bounds the memory of a program that makes up names as it goes.
const maxMethods = 4096

// methods is what a client has called, and the windows of those services. The zero
// value is empty.
type methods struct {
	states  map[methodKey]*methodState
	last    *methodState // spares a look-up
	windows map[windowKey]*window
	touched []*window // where something may now go out
}

type methodKey struct {
	signature *dispatch.Signature
	service   string
	lane      dispatch.Lane
}

func methodKeyOf(call *dispatch.Call) methodKey {
	return methodKey{call.Method, call.Service, call.Lane}
}

// methodState is one method at one service, in one lane.
type methodState struct {
	// Fixed before a sender can see them.
	key     methodKey
	route   codec.Route
	window  *window
	permits chan *request // loop to senders: each blank request lets one send return at once

	// Only the loop touches these.
	issued    int         // permits that have not come back on a send
	confirmed *connection // the one whose server has admitted a send
}

type windowKey struct {
	service, protocol string
	lane              dispatch.Lane
}

func windowKeyOf(r *codec.Route, lane dispatch.Lane) windowKey {
	return windowKey{r.Service, r.Protocol, lane}
}

type window struct {
	flow.Window[*request]
	withPermits   []*methodState
	passedOn      int // how many of those that wait are sends that a handler passes on
	touched       bool
	wideningTimer *socket.Alarm
}

func (w *window) add(r *request) {
	r.place = place{waiting: w.Wait(r, len(r.body))}
	if r.passedOn {
		w.passedOn++
	}
}

func (w *window) remove(r *request) {
	if r.passedOn {
		w.passedOn--
	}
	w.Remove(r.place.waiting)
	r.place = place{}
}

func (m *methods) of(call *dispatch.Call) *methodState {
	key := methodKeyOf(call)
	if m.last == nil || m.last.key != key {
		if m.states[key] == nil {
			m.add(key)
		}
		m.last = m.states[key]
	}
	return m.last
}

func (m *methods) add(key methodKey) {
	if m.states == nil {
		m.states, m.windows = make(map[methodKey]*methodState), make(map[windowKey]*window)
	}
	s := &methodState{key: key, route: bridge.Route(key.signature, key.service)}
	shared := windowKeyOf(&s.route, key.lane)
	if m.windows[shared] == nil {
		m.windows[shared] = new(window)
	}
	s.window = m.windows[shared]
	m.states[key] = s
}

// forgetUnused drops the windows that hold nothing, once there are many methods. No send
// may be on its way back to its window.
func (m *methods) forgetUnused() {
	if len(m.states) < maxMethods {
		return
	}
	m.last = nil
	maps.DeleteFunc(m.states, func(_ methodKey, s *methodState) bool { return s.permits == nil })
	maps.DeleteFunc(m.windows, func(_ windowKey, w *window) bool { return w.InFlight()+w.Len()+len(w.withPermits) == 0 })
}

func (m *methods) touch(w *window) {
	if !w.touched {
		w.touched = true
		m.touched = append(m.touched, w)
	}
}

func (m *methods) touchAll() {
	for _, w := range m.windows {
		m.touch(w)
	}
}

// takeTouched yields each touched window, those that are touched meanwhile too.
func (m *methods) takeTouched(yield func(*window) bool) {
	for i := 0; i < len(m.touched); i++ {
		m.touched[i].touched = false
		yield(m.touched[i])
	}
	m.touched = m.touched[:0]
}

// waiting yields the requests that wait in any window. The current one may be removed.
func (m *methods) waiting(yield func(*request) bool) {
	for _, w := range m.windows {
		for r := range w.All {
			if !yield(r) {
				return
			}
		}
	}
}
