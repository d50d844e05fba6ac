package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

const maxReminderName = 1024

// Remind schedules a call of method to the key whose handler or timer was given ctx. The
// reminder commits with the key's state, and fires on whichever node then owns the key.
// It replaces an earlier one of the same name, and the zero time cancels that. A key has
// at most 64. The call carries the headers that ctx has from dispatch.WithHeader.
//
// The reminder is removed in the commit that holds its handler's changes, so those happen
// once. If the handler fails, it is called again after a pause that grows to a minute.
func Remind[Req, Res any](ctx context.Context, name string, at time.Time, method dispatch.Method[Req, Res], req Req) error {
	k, err := keyOnTurn(ctx, "Remind")
	if err != nil {
		return err
	}
	if name == "" || len(name) > maxReminderName {
		return fmt.Errorf("cluster: a reminder's name has 1 to %d bytes, and this one has %d", maxReminderName, len(name))
	}
	reminders := withoutReminder(k.reminders, name)
	if !at.IsZero() {
		if len(withoutReminder(reminders, "")) >= maxReminders {
			return fmt.Errorf("cluster: %w: the key %q already has %d reminders", dispatch.TooLarge, k.name, maxReminders)
		}
		r := newReminder(name, at)
		_, err := method.Call(context.WithoutCancel(ctx), targetFunc(func(_ context.Context, call *dispatch.Call) error { return k.host.capture(call, &r) }), req)
		if err != nil {
			return err
		}
		reminders = append(reminders, r)
	}
	k.edited = k.edited || !at.IsZero() || len(reminders) < len(k.reminders)
	k.reminders = reminders
	return nil
}

// capture copies a call into a reminder.
func (h *host) capture(call *dispatch.Call, r *reminder) (err error) {
	r.Method, r.Headers = methodName(call.Method), call.Headers
	if h.methods[r.Method] == nil {
		return dispatch.Errorf(dispatch.UnknownMethod, dispatch.NotRun, "a reminder calls its own key, and %v is not a method of %s", call.Method, h.name)
	}
	r.Request, err = encodeRequest(call)
	return err
}

// Delete removes the state and the reminders of the key whose handler or timer was given
// ctx, when that returns without an error. The key's actor then ends, and the next call
// finds a zero state.
func Delete(ctx context.Context) error {
	k, err := keyOnTurn(ctx, "Delete")
	if err == nil {
		k.deleted, k.edited, k.reminders = true, true, nil
	}
	return err
}

func keyOnTurn(ctx context.Context, function string) (*key, error) {
	t, _ := ctx.Value(turnKey{}).(*turn)
	if t == nil {
		return nil, errors.New("cluster: " + function + " needs the context of a durable key's handler or timer, or of the function that follows actor.Go")
	}
	return t.key, nil
}

func newReminder(name string, at time.Time) reminder {
	micros := at.Add(time.Microsecond - 1).UnixMicro() // never early
	return reminder{ID: rand.Uint64() | 1, Name: name, At: max(micros, 0)}
}

// afterFiring returns reminders without the one that has fired, or with it postponed if it failed.
func afterFiring(reminders []reminder, id uint64, succeeded bool) []reminder {
	fired := reminders[findReminder(reminders, id)]
	rest := withoutReminder(reminders, fired.Name)
	if succeeded {
		return rest
	}
	pause := min(100*time.Millisecond<<min(fired.Failures, 10), time.Minute)
	again := newReminder(fired.Name, time.Now().Add(pause))
	fired.ID, fired.At = again.ID, again.At
	fired.Failures++
	return append(rest, fired)
}
