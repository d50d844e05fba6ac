package actor

import (
	"time"

	"github.com/rs/zerolog"
)

const maxBacklog = 1 << 16

// entry is work for the journal, the goroutine that calls the logger and the
// observer in the keeper's place.
type entry struct {
	event   Event
	letters int // a count of dead letters, to log
	dropped int // a count of entries that did not fit, to log
}

func (k *keeper) record(e Event) {
	if k.observe != nil || e.Kind == Escalated || e.Kind == Stuck {
		k.enqueue(entry{event: e})
	}
}

func (k *keeper) deadLetters(n *node, letters []any, cause error) {
	k.dead += uint64(len(letters))
	k.enqueue(entry{event: Event{Path: n.path, Err: cause}, letters: len(letters)})
	for _, m := range letters {
		k.record(Event{Kind: DeadLetter, Path: n.path, Err: cause, Message: m})
	}
}

func (k *keeper) enqueue(e entry) {
	if len(k.backlog) >= maxBacklog {
		k.dropped++
		return
	}
	k.backlog = append(k.backlog, e)
}

// journalled drops the entry that the journal has just taken.
func (k *keeper) journalled() {
	k.backlog[0] = entry{}
	if k.backlog = k.backlog[1:]; len(k.backlog) > 0 {
		return
	}
	if k.backlog = nil; k.dropped > 0 {
		k.backlog, k.dropped = []entry{{dropped: k.dropped}}, 0
	}
}

func (k *keeper) keepJournal(entries <-chan entry) {
	defer close(k.root.done)
	sampled := k.log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Second})
	for e := range entries {
		path, err := e.event.Path, e.event.Err
		switch {
		case e.dropped > 0:
			k.log.Warn().Int("count", e.dropped).Msg("events dropped: the observer or the logger is too slow")
		case e.letters > 0:
			sampled.Warn().Str("actor", path).Err(err).Int("count", e.letters).Msg("dead letters")
		case e.event.Kind == Escalated:
			k.log.Error().Str("actor", path).Err(err).Msg("a child's failure escalated")
		case e.event.Kind == Stuck:
			k.log.Error().Str("actor", path).Err(err).Msg("actor abandoned")
		}
		if k.observe != nil && e.event.Kind != "" {
			k.observe(e.event)
		}
	}
}
