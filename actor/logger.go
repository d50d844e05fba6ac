package actor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/rs/zerolog"
)

// logger returns a logger whose lines wait in the event log for the user's.
func (n *node) logger() *zerolog.Logger {
	level := n.loop.log.logger.GetLevel()
	log := zerolog.New(lineWriter{n.loop}).Level(level).With().Str("actor", n.path).Logger()
	return &log
}

// lineWriter passes lines to the user's logger, off the goroutine that logs. zerolog
// has no way to reach a logger's writer, so each line is logged again, field by field.
type lineWriter struct{ loop *supervisorLoop }

func (w lineWriter) Write(line []byte) (int, error) { return w.WriteLevel(zerolog.NoLevel, line) }

// WriteLevel waits for the user's logger only when the system has ended, or when
// the process is about to.
func (w lineWriter) WriteLevel(level zerolog.Level, line []byte) (int, error) {
	log, kept, logged := w.loop.log, bytes.Clone(line), time.Now()
	write := func() { relog(log.logger, level, kept, time.Since(logged)) }
	queued := level != zerolog.FatalLevel && w.loop.do(func(*tree) { log.lines.add(len(kept), write) })
	if !queued {
		protect(write, reportLoggerPanic)
	}
	return len(line), nil
}

// relog logs a line's fields and message to another logger.
func relog(to zerolog.Logger, level zerolog.Level, line []byte, delay time.Duration) {
	const beyondTheStack = 100 // a caller that the logger adds would name this function
	to = to.Level(zerolog.TraceLevel)
	event := to.WithLevel(level).CallerSkipFrame(beyondTheStack)
	if delay >= time.Second { // the logger's timestamp is late by this much
		event.Stringer("delayed", delay)
	}
	message, err := copyFields(event, line)
	if err != nil {
		event.Bytes("line", line)
	}
	event.Msg(message)
}

// copyFields adds to event all of a JSON line but its level and its message.
func copyFields(event *zerolog.Event, line []byte) (message string, err error) {
	fields := json.NewDecoder(bytes.NewReader(line))
	if _, err := fields.Token(); err != nil {
		return "", err
	}
	for first := true; fields.More(); first = false {
		token, err := fields.Token()
		if err != nil {
			return "", err
		}
		var value json.RawMessage
		if err := fields.Decode(&value); err != nil {
			return "", err
		}
		switch name, _ := token.(string); {
		case first && name == zerolog.LevelFieldName:
		case name == zerolog.MessageFieldName && value[0] == '"' && !fields.More():
			err = json.Unmarshal(value, &message)
			return message, err
		default:
			event.RawJSON(name, value)
		}
	}
	return "", nil
}

func reportLoggerPanic(p *PanicError) {
	fmt.Fprintf(os.Stderr, "actor: a line is lost, because the logger failed with a %v\n", p)
}
