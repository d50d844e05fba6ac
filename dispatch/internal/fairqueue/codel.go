package fairqueue

import "time"

const (
	codelTarget   = 5 * time.Millisecond
	codelInterval = 100 * time.Millisecond
)

// codel sheds a caller's calls by queue delay. A queue stands when no call has
// got through it within the target for a whole interval. While it stands, a call
// that has waited for a quarter of its timeout is shed, so that those that do run
// still have time to finish. A burst of patient calls is never shed.
type codel struct {
	above bool
	since time.Duration // when the delay went above the target
}

func (c *codel) sheds(now, waited, timeout time.Duration) bool {
	switch {
	case waited < codelTarget:
		c.above = false
	case !c.above:
		c.above, c.since = true, now
	}
	return c.above && now-c.since >= codelInterval && timeout > 0 && waited > timeout/4
}
