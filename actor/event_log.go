package actor

import (
	"time"

	"github.com/rs/zerolog"
)

const (
	flushLimit    = 5 * time.Second
	eventsDropped = "events dropped: the observer is too slow"
	linesDropped  = "log lines dropped: the logger is too slow"
)

// eventLog queues events for the observer and lines for the logger. Each of the two
// is called on a goroutine of its own, so a slow one holds up nothing else.
type eventLog struct {
	logger  zerolog.Logger // the user's
	sampled zerolog.Logger // the same, for lines that a peer can cause
	observe func(Event)

	// Only the supervisor loop touches these.
	events, lines backlog
}

func newEventLog(logger zerolog.Logger, observe func(Event)) *eventLog {
	l := &eventLog{logger: logger, observe: observe}
	l.sampled = logger.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Second})
	l.events, l.lines = newBacklog(), newBacklog()
	return l
}

func (l *eventLog) start() {
	go l.events.work(func(p *PanicError) {
		// It writes from this goroutine, which holds up only the observer that is at fault.
		protect(func() {
			l.sampled.Error().Bytes("stack", p.Stack).Err(p).Msg("the observer panicked")
		}, reportLoggerPanic)
	})
	go l.lines.work(reportLoggerPanic)
}

// record passes an event to the observer, and logs it if nobody else has.
func (l *eventLog) record(e Event) {
	if l.observe != nil {
		l.events.add(0, l.observation(e))
	}
	switch e.Kind {
	case Escalated:
		l.logError(e, "a child's failure escalated")
	case Stuck:
		l.logError(e, "actor stuck")
	}
}

func (l *eventLog) observation(e Event) func() { return func() { l.observe(e) } }

func (l *eventLog) logError(e Event, message string) {
	l.lines.add(0, func() { l.logger.Error().Str("actor", e.Path).Err(e.Err).Msg(message) })
}

func (l *eventLog) deadLetters(path string, letters []any, cause error) {
	count := len(letters)
	l.lines.add(0, func() { l.sampled.Warn().Str("actor", path).Err(cause).Int("count", count).Msg("dead letters") })
	for _, m := range letters {
		l.record(Event{Kind: DeadLetter, Path: path, Err: cause, Message: m})
	}
}

func (l *eventLog) crashLoop(path string, cause error, pause time.Duration) {
	l.lines.add(0, func() {
		l.logger.Error().Str("actor", path).Err(cause).Stringer("pause", pause).
			Msg("it keeps crashing, and the system will keep restarting it; set Config.Children.MaxRestarts to give up")
	})
}

// feedUntil waits until it has a request, or has handed over an event or a line.
// In that case it returns nil.
func (l *eventLog) feedUntil(requests <-chan func(*tree)) func(*tree) {
	toObserver, event := l.events.next()
	toLogger, line := l.lines.next()
	if toObserver == nil && toLogger == nil {
		return <-requests
	}
	select {
	case request := <-requests:
		return request
	case toObserver <- event:
		l.pop(&l.events, eventsDropped)
	case toLogger <- line:
		l.pop(&l.lines, linesDropped)
	}
	return nil
}

// pop removes the job that was handed over. Once b has caught up, the log says
// how many it dropped.
func (l *eventLog) pop(b *backlog, warning string) {
	if dropped := b.pop(); dropped > 0 {
		l.lines.add(0, func() { l.logger.Warn().Int("count", dropped).Msg(warning) })
	}
}

// close waits until the observer has seen every event, and then for at most
// flushLimit until every line is written.
func (l *eventLog) close() {
	for len(l.events.queue) > 0 {
		l.feedUntil(nil)
	}
	close(l.events.jobs)
	<-l.events.done

	timeout := time.After(flushLimit)
	for len(l.lines.queue) > 0 {
		toLogger, line := l.lines.next()
		select {
		case toLogger <- line:
			l.pop(&l.lines, linesDropped)
		case <-timeout:
			close(l.lines.jobs)
			return
		}
	}
	close(l.lines.jobs)
	select {
	case <-l.lines.done:
	case <-timeout:
	}
}
