package socket

import (
	"errors"

	"github.com/stagecoach/stagecoach/conn/internal/wrap"
	"github.com/stagecoach/stagecoach/dispatch"
)

// A wrapped stream gives nothing of a token before all of it has arrived. Until then
// the token counts as a partial frame, with that frame's lease and its need to progress.

type wrappedInput struct{ reader *reader }

func (w wrappedInput) Read(p []byte) (int, error) {
	r := w.reader
	held := r.wrapped.Pending()
	n, err := r.wrapped.Read(p)
	if n == 0 {
		r.noteGrowth(r.wrapped.Pending() - held)
	}
	if refusal, ok := errors.AsType[wrap.Error](err); ok {
		return n, violated(dispatch.Invalid, "%w", refusal)
	}
	return n, err
}

func (r *reader) leaseToken(size int) (release func(), err error) {
	if err := r.deliver(readState{partial: true, waiting: true}); err != nil {
		return nil, err
	}
	release, err = r.policy.LeaseToken(r.ctx, size)
	if err != nil {
		return nil, err
	}
	return release, r.deliver(readState{partial: true})
}
